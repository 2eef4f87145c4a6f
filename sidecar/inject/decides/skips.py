"""The checks that `--skip` leaves out."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from sidecar.plugin.check import ConfiguredCheck


class Skips:
    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = list(patterns)
        self.seen: dict[str, list[str]] = {}  # By the name of each check: the patterns that it matches.

    def has(self, name: str) -> bool:
        self.seen[name] = [pattern for pattern in self.patterns if name == pattern or fnmatchcase(name, pattern)]
        return bool(self.seen[name])

    def without(self, checks: Iterable[ConfiguredCheck]) -> list[ConfiguredCheck]:
        return [check for check in checks if not self.has(check.name)]


def refuse_unused(patterns: Iterable[str], gates: Sequence[Skips]) -> None:
    used = {pattern for skips in gates for matched in skips.seen.values() for pattern in matched}
    if unused := [pattern for pattern in patterns if pattern not in used]:
        names = ", ".join(dict.fromkeys(name for skips in gates for name in skips.seen))
        raise ValueError(f"--skip {unused[0]!r} matches no check; the checks are: {names}")
