"""The manual's examples, run until they are ready."""

import asyncio

import yaml
from aiohttp import web

from tests.lab import objects, plugins
from tests.lab.certificates import Certificate
from tests.lab.docs import blocks
from tests.lab.local import free_port
from tests.lab.sidecar import ROOT, run, with_shorter_delays


async def test_the_examples_of_each_kind(api, plane, pod, start, create, webhook, tmp_path):
    port, ca = free_port(), Certificate()
    examples = blocks("configuration", "yaml", "Kinds of check")
    text = yaml.safe_dump({"checks": [check for block in examples for check in yaml.safe_load(block)["checks"]]})
    for written, actual in {"8443": port, "50051": plane.etcd_port, "/run/catalog": tmp_path}.items():
        text = text.replace(written, str(actual))
    pod.grant_everything()
    sidecar = start(text, pod=pod, program=with_shorter_delays(pod))
    assert sidecar.status() == 503

    definition = create(objects.crd("widgets.example.com", status=True))
    widget = objects.instance(definition, namespace=pod.namespace, labels={"tier": "core"}, spec={"size": 2})
    api.apply(widget)
    conditions = [{"type": "Ready", "status": "True"}, {"type": "Degraded", "status": "False"}]
    api.set_status(widget, size=2, phase="Running", conditions=conditions)
    api.apply(objects.manifest("v1", "Secret", "serving-cert", pod.namespace))
    webhook.start().allows = lambda request: bool(request["object"]) and request["object"]["spec"].get("size", 0) <= 10
    for service in ("widget-webhook", "injector"):
        api.apply(objects.service(service, pod.namespace))
    create(objects.configuration(objects.hook(webhook.by_url(), definition), name="widget-operator"))
    ca.write(tmp_path, "ca")
    (tmp_path / "token").write_text("secret\n")

    async def catalog(request):
        return web.json_response({"loaded": request.headers["Authorization"] == "Bearer secret"})

    server = web.ServerRunner(web.Server(catalog))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", port, ssl_context=ca.issue("catalog.test").server_context()).start()
    await asyncio.to_thread(sidecar.opens)
    await server.cleanup()


def test_the_plugin_example(api, pod, start, tmp_path):
    variables = plugins.install(tmp_path, "my-checks", "flag", blocks("plugins", "python")[0], "Flag")
    pod.grant(objects.rule("", "configmaps", "list watch", "release"))
    sidecar = start(blocks("plugins", "yaml")[0], pod=pod, **variables)
    sidecar.says("FlagOff")
    api.apply(objects.manifest("v1", "ConfigMap", "release", pod.namespace, data={"migrated": "on"}))
    sidecar.opens()
    arguments = ["inject", "--image=x", "--config", sidecar.config, ROOT / "tests/fixtures/operator.yaml"]
    assert "resourceNames:\n  - release" in run(*arguments, **variables).stdout
