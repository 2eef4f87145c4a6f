"""Amounts of CPU and memory, as Kubernetes writes them."""

import math
import re
from fractions import Fraction

_SUFFIXES = {"n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), "": Fraction(1)}
_SUFFIXES |= {suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)}
_SUFFIXES |= {f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)}
_QUANTITY = re.compile(rf"(\+?(?:[0-9]{{1,30}}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?)({'|'.join(_SUFFIXES)})")


def parse(quantity: object) -> Fraction:
    if not (found := _QUANTITY.fullmatch(str(quantity).strip())):
        raise ValueError(f"{quantity!r} is not a quantity; write it like 100m or 64Mi")
    return Fraction(found[1]) * _SUFFIXES[found[2]]


def round_down(resource: str, amount: Fraction) -> Fraction:
    """To whole millicores, or to whole mebibytes."""
    unit = _SUFFIXES["m" if resource == "cpu" else "Mi"]
    return math.floor(amount / unit) * unit


def write(resource: str, amount: Fraction) -> str:
    if resource == "cpu":
        return f"{math.ceil(amount * 1000)}m"
    mebibytes = amount / _SUFFIXES["Mi"]
    return f"{mebibytes}Mi" if mebibytes.denominator == 1 else str(math.ceil(amount))
