"""Writes the files, and the parts of files, that follow from the code. Run it with `make generate`."""

import re
import sys
from pathlib import Path

from scripts import chart_files, policy_files
from sidecar.base.version import __version__

ROOT = Path(__file__).parents[1]
# These files name the release that they belong to. The version is set only in sidecar/base/version.py.
NAME_THE_VERSION = ("README.md", "Dockerfile", "docs/*.md", "examples/*/Dockerfile", "manifests/**/*.yaml")
VERSION = re.compile(r'(readygate[:-]|version[:=] ?"?|[tT]ag: )[0-9]+\.[0-9]+\.[0-9]+', re.IGNORECASE)


def files() -> dict[Path, str]:
    paths = [path for pattern in NAME_THE_VERSION for path in ROOT.glob(pattern)]
    versioned = {path: VERSION.sub(rf"\g<1>{__version__}", path.read_text("utf-8")) for path in paths}
    return versioned | chart_files.files() | policy_files.files()


def outdated_files() -> dict[Path, str]:
    return {path: text for path, text in files().items() if not path.exists() or path.read_text("utf-8") != text}


if __name__ == "__main__":
    for path, text in outdated_files().items():
        if "--check" in sys.argv:
            sys.exit(f"{path} is out of date; run `make generate`")
        path.write_text(text, "utf-8")
