"""The commands and their options."""

import argparse

from sidecar.base.version import __version__


def parse_arguments() -> argparse.Namespace:
    """As with kubectl, names may stand before, between and after the options."""
    parser = _build_parser()
    arguments, rest = parser.parse_known_args()
    names = getattr(arguments, "names", getattr(arguments, "paths", None))
    if names is None or any(word.startswith("-") and word != "-" for word in rest):
        return parser.parse_args()
    names += rest
    return arguments


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="readygate",
        description="Keeps a Kubernetes operator unready until its CRDs and webhooks work.",
        epilog="exit codes: 0 ready or done, 1 not ready or failed, 2 bad usage or configuration, 124 timed out",
    )
    parser.add_argument("--version", action="version", version=f"readygate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")

    serve = command("serve", "run the sidecar")
    serve.epilog = "Set READYGATE_CRDS or READYGATE_CONFIG. docs/configuration.md lists all variables."
    wait = command("wait", "wait until the checks pass")
    check = command("check", "run the checks once, and print why any of them is not ready")
    for each in (wait, check):
        each.add_argument(
            "names", nargs="*", metavar="CRD|KIND/NAME", help="a CRD's name, or an object like job/migrate"
        )
        _repeated(each, "-f", "--filename", metavar="MANIFESTS", help="a file or folder of manifests")
        _repeated(each, "--apply", metavar="FILE", help="objects that the API server must accept")
        each.add_argument("--keep-name", action="store_true", help="use the objects' own names for --apply")
        each.add_argument("-n", "--namespace", help="the namespace for objects that name none")
    for each in (serve, wait, check):
        each.add_argument("--config", action=_Once, metavar="FILE", help="a file of checks")
        each.add_argument("--kubeconfig", metavar="FILE", help="as for kubectl")
        each.add_argument("--context", metavar="NAME", help="as for kubectl")
    wait.add_argument("--timeout", default="5m", metavar="DURATION", help="default: 5m")
    wait.add_argument("--fail-fast", action="store_true", help="exit 1 as soon as an object is invalid or denied")
    check.add_argument("-o", "--output", choices=["table", "json"], default="table", help="default: table")

    validate = command("validate", "check a configuration without a cluster")
    validate.add_argument("file", nargs="?", metavar="FILE", help="default: the sidecar's configuration")
    probe = command("probe", "ask the sidecar in this container, as an exec probe")
    probe.add_argument("path", nargs="?", default="/ready", metavar="PATH", help="default: /ready")
    command("schema", "print the configuration's JSON Schema")

    inject = command("inject", "add the gate to an operator's manifests")
    inject.add_argument("paths", nargs="*", metavar="FILE", help="files or folders; default: standard input")
    inject.add_argument("--image", help="the readygate image that you built; required, except with --remove")
    _repeated(inject, "--deployment", metavar="NAME", help="a workload to gate; by default they are chosen for you")
    output = inject.add_mutually_exclusive_group()
    output.add_argument("--remove", action="store_true", help="remove the gate")
    output.add_argument("--kustomize", action=_Once, metavar="DIR", help="write the change as a Kustomize component")
    _repeated(inject, "--crd", metavar="NAME|FILE", help="CRDs that are not in the input")
    inject.add_argument("--config", action=_Once, metavar="FILE", help="a file with more checks")
    _repeated(inject, "--sample", metavar="FILE", help="objects that the API server must accept")
    _repeated(inject, "--skip", metavar="CHECK", help="the name of a check to leave out, or a shell pattern")
    inject.add_argument("--sidecar-patch", action=_Once, metavar="FILE", help="fields for the sidecar's container")
    switch = argparse.BooleanOptionalAction
    inject.add_argument(
        "--early-route",
        action=switch,
        help="test the route to the pod before the pod is Ready; on by default, except in a bundle",
    )
    inject.add_argument(
        "--dry-run-checks",
        dest="dry_run",
        action=switch,
        help="dry-run an object of each CRD; on by default, except in a bundle",
    )
    inject.add_argument("-n", "--namespace", help="the operator's namespace")
    return parser


class _Once(argparse.Action):
    """A second value would silently take the place of the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, given: argparse.Namespace, value: object, _: object = None
    ) -> None:
        if getattr(given, self.dest):
            parser.error(f"{self.option_strings[0]} may be given only once")
        setattr(given, self.dest, value)


def _repeated(parser: argparse.ArgumentParser, *flags: str, metavar: str, help: str) -> None:
    parser.add_argument(*flags, action="append", default=[], metavar=metavar, help=f"{help}; may be repeated")
