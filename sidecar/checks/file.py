"""`file`: this path exists."""

from pathlib import Path

from sidecar import Broken, Check, Context, NotReady


class FileCheck(Check, frozen=True):
    path: str

    def __post_init__(self) -> None:
        if not self.path or "\0" in self.path:
            raise ValueError(f"{self.path!r} is not a path")

    async def probe(self, context: Context) -> None:
        try:
            await context.in_thread(Path(self.path).stat)  # A network volume can hang.
        except (FileNotFoundError, NotADirectoryError):
            remedy = "if the file should exist by now, check that its volume is mounted in the sidecar's container too"
            raise NotReady("FileNotFound", f"{self.path} does not exist", remedy) from None
        except OSError as error:
            raise Broken("UnreadableFile", f"{self.path}: {error.strerror}") from None
