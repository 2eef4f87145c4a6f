"""The plugin API of readygate: all that a kind of check needs, built in or not. See docs/plugins.md."""

TYPE_CHECKING = False  # The supervisor imports this package, and `typing` would add a tenth to its memory.
if TYPE_CHECKING:
    from sidecar.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """The API is imported on first use, so that the supervisor does not load it."""
        import sidecar.api

        names = {key: value for key, value in vars(sidecar.api).items() if not key.startswith("_")}
        if name == "__all__":
            return list(names)
        if name not in names:
            raise AttributeError(f"module 'sidecar' has no attribute {name!r}")
        return names[name]
