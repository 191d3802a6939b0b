"""Writing users' files, and never over one that the run reads."""

import gzip
import os
import re
import sys
from collections.abc import Iterable

from sgnmt_py.errors import SetupError
from sgnmt_py.files import STANDARD_STREAM, has_line_number, numbered_path


def refuse_overwriting(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Files are compared by identity, so a link or another spelling of an input's path is refused too.

    An input may be a pattern with `%d`, which is tried with the numbers in the outputs' names. A file that is
    redirected to standard input always counts.
    """
    outputs, inputs = list(filter(os.path.exists, outputs)), [*inputs, "/dev/stdin"]
    numbers = {int(digits) for path in outputs for digits in re.findall("[0-9]+", os.path.realpath(path))}
    inputs += [numbered_path(path, number) for path in inputs if has_line_number(path) for number in numbers]
    read = {_identity(path): path for path in inputs if os.path.isfile(path) or os.path.isdir(path)}
    for path in outputs:
        if _identity(path) in read:
            raise SetupError(f"writing {path} would destroy the input {read[_identity(path)]}; choose another output")


def refuse_unwritable(path: str, option: str, is_folder: bool = False) -> None:
    """Writing comes after the long work, so whatever would stop it is refused before. Nothing is written yet."""
    remedy = f"choose another {option}"
    if is_folder and (path == STANDARD_STREAM or (os.path.exists(path) and not os.path.isdir(path))):
        raise SetupError(f"{path} is not a folder, which this output needs: {remedy}")
    if path == STANDARD_STREAM:
        return
    if not is_folder and (os.path.isdir(path) or not os.path.basename(path)):
        raise SetupError(f"{path or os.curdir} is a folder, where a file is to be written: {remedy}")
    nearest = path
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest) or os.curdir
        if os.path.lexists(nearest) and not os.path.isdir(nearest):
            raise SetupError(f"cannot write {path}, as {nearest} is not a folder: {remedy}")
    if not os.access(nearest, os.W_OK):
        raise SetupError(f"cannot write {path}, as {nearest} is not writable: {remedy}")


def write_file(path: str, chunks: Iterable[bytes]) -> None:
    """To standard output for `-`, and gzipped if the name ends in `.gz`. Missing folders are made."""
    if path == STANDARD_STREAM:
        sys.stdout.buffer.writelines(chunks)
        return
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with gzip.GzipFile(path, "wb", 6, mtime=0) if path.lower().endswith(".gz") else open(path, "wb") as stream:
        stream.writelines(chunks)


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
