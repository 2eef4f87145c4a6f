"""Installs a one-module package that claims a kind."""

from pathlib import Path


def install(folder, package, kind, source, attribute="Plugin"):
    module = package.replace("-", "_")
    Path(folder, f"{module}.py").write_text(source)
    info = Path(folder, f"{module}-1.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[readygate.checks]\n{kind} = {module}:{attribute}\n")
    return {"PYTHONPATH": str(folder)}
