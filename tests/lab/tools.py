"""The real programs that tests run, from conda-forge into a cache, or from KUBEBUILDER_ASSETS."""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

KUBE = os.environ.get("LAB_KUBE", "1.34.3")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "readygate"
KUBERNETES = f"kubernetes-{KUBE}"
PACKAGES = {
    KUBERNETES: [f"kubernetes-server={KUBE}", f"kubernetes-client={KUBE}", f"kubernetes-node={KUBE}", "etcd"],
    "helm3": ["kubernetes-helm=3"],
    "helm4": ["kubernetes-helm=4", "kustomize"],
    "postgresql": ["postgresql"],
    "prometheus": ["prometheus"],
}


class Unavailable(Exception):
    pass


def install(specs, prefix):
    import rattler

    async def solve_and_install():
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(solve_and_install())


def environment(name):
    prefix = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Fetching {', '.join(PACKAGES[name])} from conda-forge into {prefix}", file=sys.stderr)
            try:
                install(PACKAGES[name], prefix)
            except Exception as error:
                raise Unavailable(f"cannot get {name} from conda-forge for this platform: {error}") from None
            (prefix / "complete").touch()
    return prefix


def kubernetes(program):
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if not Path(assets, program).exists():
            raise Unavailable(f"KUBEBUILDER_ASSETS is {assets}, which has no {program}")
        return str(Path(assets, program).absolute())
    try:
        return str(environment(KUBERNETES) / "bin" / program)
    except Unavailable as error:
        advice = "Set KUBEBUILDER_ASSETS to a folder that holds kube-apiserver, etcd and kubectl."
        raise Unavailable(f"{error}\n{advice}") from None


def program(package, name):
    return environment(package) / "bin" / name


def main(what="tests"):
    if what == "node":
        print(environment(KUBERNETES))
    elif what == "helm":
        print(environment("helm4") / "bin/helm")
    else:
        kubernetes("kube-apiserver")
        for name in ("helm3", "helm4", "postgresql", "prometheus"):
            environment(name)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Unavailable as error:
        sys.exit(str(error))
