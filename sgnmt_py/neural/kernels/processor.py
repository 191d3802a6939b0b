"""What the processor that Numba compiles for can do."""

import platform

from numba.core.registry import cpu_target


def has(*features: str) -> bool:
    listed = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return all(f"+{feature}" in listed for feature in features)


def converts_float16() -> bool:
    """On x86 without F16C, as in some virtual machines, LLVM calls a routine that Numba lacks, and crashes."""
    return has("f16c") or platform.machine().lower() not in ("x86_64", "amd64")
