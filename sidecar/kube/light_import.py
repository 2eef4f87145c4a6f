"""Imports the few parts of kubernetes_asyncio that we use, without its hundreds of generated models.

Each package on the way is registered with its `__init__` not yet run. It runs when something asks for a
name that is not there, so `from kubernetes_asyncio import client` still gives a plugin everything.
"""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

_PACKAGE = "kubernetes_asyncio"


def _defer(name: str) -> Any:
    spec = importlib.util.find_spec(name)
    if not spec or not (loader := spec.loader):
        raise ModuleNotFoundError(name)
    module: Any = importlib.util.module_from_spec(spec)

    def finish(attribute: str) -> object:
        if attribute.startswith("__") and attribute not in ("__all__", "__version__"):
            raise AttributeError(attribute)
        del module.__getattr__
        loader.exec_module(module)
        return getattr(module, attribute)

    module.__getattr__ = finish
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def prepare() -> None:
    if _PACKAGE in sys.modules:
        return
    try:
        Path.home()
    except RuntimeError:  # There is no HOME and no passwd entry. A plugin that imports the library would crash.
        os.environ["HOME"] = "/"
    _defer(_PACKAGE)
    client = _defer(f"{_PACKAGE}.client")
    _defer(f"{_PACKAGE}.config")
    if "urllib3" not in sys.modules:  # Imported for one helper that is never called.
        _defer("urllib3")
    for part in ("exceptions", "rest"):  # `from package import part` would otherwise finish the package.
        setattr(client, part, importlib.import_module(f"{_PACKAGE}.client.{part}"))
    client.Configuration = importlib.import_module(f"{_PACKAGE}.client.configuration").Configuration
