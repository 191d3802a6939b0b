"""Types of option values that several commands take."""

import re
from argparse import ArgumentTypeError


def line_range(text: str) -> tuple[int, int]:
    """`a:b` or one number, counted from 1, with both ends included."""
    match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?::\s*([0-9]{1,18})\s*)?", text)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise ArgumentTypeError(f"{text!r} is not a range such as 1:100, counted from 1, or one number")
    return int(match[1]), int(match[2] or match[1])


def numbers(text: str) -> list[float]:
    try:
        if "_" in text:  # Python would read SGNMT's weights of a wrapped predictor, 1_1, as 11
            raise ValueError
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of numbers such as 1,0.5") from None


def positive(text: str) -> int:
    if not re.fullmatch(r"\s*0*[1-9][0-9]{0,8}\s*", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
