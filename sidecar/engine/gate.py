"""The verdict over all checks. No I/O."""

from collections.abc import Iterable

from sidecar.plugin.results import NOT_CHECKED, Result, State


class Gate:
    """Opens when every check is ready at once, and closes when one is pending."""

    def __init__(self) -> None:
        self.results: dict[str, Result] = {}
        self.open = False
        self.doubted: set[str] = set()  # Checks that owe a fresh result.
        self._unready: set[str] = set()
        self._text: bytes | None = None

    @property
    def passable(self) -> bool:
        return self.open and not self.doubted

    def configure(self, names: Iterable[str], *, keep: Iterable[str] = ()) -> None:
        """Sets the checks. Those in `keep` hold on to their results; the others start pending."""
        kept = set(keep)
        self.results = {name: self.results[name] if name in kept else NOT_CHECKED for name in names}
        new = self.results.keys() - kept
        self.doubted = self.doubted & kept | new
        self._unready = self._unready & kept | new
        self._settle(closing=bool(new))

    def record(self, name: str, result: Result) -> None:
        self.results[name] = result
        self.doubted.discard(name)
        if result.state is State.READY:
            self._unready.discard(name)
        else:
            self._unready.add(name)
        self._settle(closing=result.state is State.PENDING)

    def doubt(self, name: str) -> None:
        self.doubted.add(name)
        self._text = None

    def expire(self) -> None:
        """Closes the gate until every check has answered again."""
        self.doubted.update(self.results)
        self._settle(closing=True)

    def waits_only_for(self, name: str) -> bool:
        return not self.open and len(self._unready) == 1 and name in self._unready

    def waiting(self) -> dict[str, Result]:
        return {name: result for name, result in self.results.items() if name in self._unready}

    def passes(self, name: str) -> bool:
        state = self.results[name].state
        return name not in self.doubted and (state is State.READY or self.open)

    def text(self) -> bytes:
        if self._text is None:
            lines = [f"[{'ready' if self.passes(name) else 'pending'}] {name}\n" for name in self.results]
            self._text = ("".join(lines) or "[ok] no readiness checks registered\n").encode()
        return self._text

    def _settle(self, *, closing: bool) -> None:
        self.open = (self.open and not closing) or not (self._unready or self.doubted)
        self._text = None
