"""Copies all that the small image holds into one folder. The Dockerfile runs this on Debian, with readygate installed.

Libraries are found by asking the loader, so no architecture is assumed.
"""

import compileall
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from py_compile import PycInvalidationMode

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# These parts of the standard library install software, serve only tests, or need a terminal or a database library.
LEFT_OUT = re.compile(
    r"(__pycache__|config-.*|ensurepip|venv|pydoc_data|test|_test.*|_ctypes_test|_?xx.*|_pyrepl|turtle"
    r"|_?curses.*|readline|_?sqlite3|_?dbm)(\..*)?"
)
# Hundreds of generated classes, which readygate never imports.
UNUSED = re.compile(r".*/kubernetes_asyncio/client/(api|models)/.*")
# The installed packages, the CA certificates where OpenSSL looks for them, and what scanners read.
WANTED = (
    "/usr/local",
    "/etc/ssl/certs/ca-certificates.crt",
    "/usr/lib/ssl/cert.pem",
    "/etc/os-release",
    "/etc/debian_version",
    "/usr/share/common-licenses",
)
WRITTEN = {
    "etc/passwd": "root:x:0:0::/:/sbin/nologin\nnonroot:x:65532:65532::/:/sbin/nologin\n",
    "etc/group": "root:x:0:\nnonroot:x:65532:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def files_in(path: Path) -> Iterator[Path]:
    if path.is_dir() and not path.is_symlink():
        yield from (file for child in path.iterdir() for file in files_in(child))
    elif path.exists():
        yield path


def standard_library() -> Iterator[Path]:
    for file in files_in(STANDARD_LIBRARY):
        if not any(LEFT_OUT.fullmatch(part) for part in file.relative_to(STANDARD_LIBRARY).parts):
            yield file


def libraries_of(programs: Iterable[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *programs], check=True, capture_output=True, text=True).stdout
    if missing := re.findall(r"(\S+) => not found", listing):
        sys.exit(f"these libraries are not installed: {', '.join(sorted(set(missing)))}")
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def with_links(path: Path) -> Iterator[Path]:
    """The file that the path leads to, and each symbolic link on the way there."""
    reached = Path("/")
    for part in path.parts[1:]:
        reached = Path(os.path.normpath(reached / part))
        if reached.is_symlink():
            yield reached
            yield from with_links(reached.parent / reached.readlink())
            reached = reached.resolve()
    if reached.is_file():
        yield reached


def packages_that_own(files: set[Path]) -> list[str]:
    owners = {"ca-certificates"}  # Its bundle is generated, so no package lists that file.
    for listing in Path("/var/lib/dpkg/info").glob("*.list"):
        if any(Path(line) in files and Path(line).is_file() for line in listing.read_text().splitlines()):
            owners.add(listing.stem)
    return sorted(owners)


def copy(paths: Iterable[Path], root: Path) -> set[Path]:
    files = {file for path in paths for file in with_links(path)}
    for file in files:
        if not os.path.lexists(target := root / file.relative_to("/")):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, target, follow_symlinks=False)
    return files


def main(root: Path) -> None:
    files = [*standard_library(), *(file for path in WANTED for file in files_in(Path(path)))]
    files = [file for file in files if not UNUSED.fullmatch(str(file))]
    programs = [Path(sys.executable), *(file for file in files if file.suffix == ".so")]
    packages = packages_that_own(copy([*files, *libraries_of(programs)], root))
    copy((Path("/usr/share/doc", name.partition(":")[0], "copyright") for name in packages), root)
    records = subprocess.run(["dpkg-query", "--status", *packages], check=True, capture_output=True, text=True).stdout
    for name, text in (WRITTEN | {"var/lib/dpkg/status": records}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    library, mode = root / STANDARD_LIBRARY.relative_to("/"), PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(library, quiet=1, invalidation_mode=mode, stripdir=str(root), prependdir="/"):
        sys.exit("the standard library could not be compiled")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
