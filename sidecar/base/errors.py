"""Mistakes in what the user gave us, and the words for them."""

from collections.abc import Iterable


class UsageError(Exception):
    """Bad usage or input. Its text is the whole message; the exit code is 2."""


def choose_from(word: str, choices: Iterable[str]) -> str:
    """The fix for a word that is not one of the choices."""
    import difflib

    listed = sorted(choices)
    close = difflib.get_close_matches(word, listed, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(listed)}"


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
