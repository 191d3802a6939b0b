"""The file that --copy_patterns names."""

from sgnmt_py.errors import SetupError
from sgnmt_py.files import read_lines


def read_copy_patterns(path: str) -> list[str]:
    patterns = [line.strip() for line in read_lines(path) if line.strip()]
    if not patterns:
        raise SetupError(f"{path} has no patterns: write a regular expression on each line")
    return patterns
