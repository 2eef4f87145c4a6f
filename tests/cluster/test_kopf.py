import sys

from tests.lab import objects
from tests.lab.local import free_port, kill, spawn
from tests.lab.sidecar import environment

OPERATOR = """
import kopf

@kopf.on.startup()
def configure(settings, **_):
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1", port={port}, host="127.0.0.1", certfile={cert!r}, pkeyfile={key!r}, cadata={ca!r}
    )
    settings.admission.managed = {name!r}

@kopf.on.validate({name!r})
def small(spec, **_):
    if spec.get("size", 0) > 10:
        raise kopf.AdmissionError("too big")
"""


def test_it_gates_an_operator_written_with_kopf(api, plane, as_admin, stack, definition, name, webhook, tmp_path):
    cert, key = webhook.certificate.write(tmp_path, "server")
    source = OPERATOR.format(port=free_port(), cert=cert, key=key, ca=webhook.ca.pem, name=name)
    (tmp_path / "widgets.py").write_text(source)
    small, big = (objects.instance(definition, spec={"size": size}) for size in (1, 11))
    sidecar = as_admin(
        [{"crd": name}, {"admission": name}, {"apply": {"object": big, "expect": "denied", "message": "too big"}}]
    )
    api.apply(definition)
    sidecar.logs(reason="ConfigurationNotFound")
    for kind in ("Validating", "Mutating"):
        stack.callback(api.delete, objects.configuration(name=name, kind=kind))
    assert sidecar.status() == 503
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", tmp_path / "widgets.py"]
    # On Python 3.13 kopf refuses the lab's CA, which has no key identifier on purpose.
    trusting = plane.write_kubeconfig(tmp_path / "kubeconfig", **{"insecure-skip-tls-verify": True})
    stack.callback(kill, spawn(command, env=environment(KUBECONFIG=trusting)))
    sidecar.opens(60)
    assert api.dry_run(small).status == 201
    assert "too big" in api.dry_run(big).json()["message"]
    assert "WebhookFailed" not in sidecar.text and "BadStatus" not in sidecar.text
