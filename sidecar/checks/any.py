"""`any`: one of these checks is ready."""

from collections.abc import Iterator

from sidecar import Broken, Check, ConfiguredCheck, Context, Install, NotReady, Permission, Result, State, Unknown

# Characters in the default name, which lists the names of the checks.
MAX_LABEL = 200


class AnyCheck(Check, frozen=True):
    checks: tuple[ConfiguredCheck, ...]

    def __post_init__(self) -> None:
        if not self.checks:
            raise ValueError("`any` has no checks, so it could never be ready; add a check")

    def label(self) -> str:
        return ",".join(member.name for member in self.checks)[:MAX_LABEL]

    def default_timeout(self) -> float:
        """A fresh result may need an older probe of a member to end first."""
        return 1 + 2 * max(member.timeout for member in self.checks)

    def permissions(self, install: Install) -> Iterator[Permission]:
        for member in self.checks:
            yield from member.check.permissions(install)

    async def probe(self, context: Context) -> None:
        results = await context.nested(self.checks, enough=_one_is_ready)
        if ready := [result for result in results if result.state is State.READY]:
            if all(result.cause for result in ready):  # Their warning is this check's warning.
                context.delay(NotReady(ready[0].reason, ready[0].cause, ready[0].remedy), 0)
            return
        causes = [f"{c.name}: {result.reason}: {result.cause}" for c, result in zip(self.checks, results, strict=True)]
        remedies = [result.remedy for result in results if result.remedy]
        raise _error_type(results)("NoneReady", "; ".join(causes), "; ".join(remedies), poll=False)


def _one_is_ready(results: list[Result]) -> bool:
    return any(result.state is State.READY for result in results)


def _error_type(results: list[Result]) -> type[NotReady]:
    unknown = [result for result in results if result.state is State.UNKNOWN]
    # Unknown keeps an open gate open. That is right only if the member that is unknown had been ready.
    if len(unknown) == len(results) or any(result.was_ready for result in unknown):
        return Unknown
    return Broken if unknown or any(result.broken for result in results) else NotReady
