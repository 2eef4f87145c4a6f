import asyncio
import ssl

import pytest
from aiohttp import web

from tests.lab.certificates import Certificate
from tests.lab.local import free_port


class Peer:
    def __init__(self):
        self.requests, self.answers = [], {}

    async def __call__(self, request):
        self.requests.append(request)
        return web.Response(**self.answers.get(request.path, {}))


@pytest.fixture
def peer():
    return Peer()


async def test_it_follows_the_server_up_and_down(checking, aiohttp_raw_server, peer):
    port = free_port()
    check = checking({"http": f"http://u:hunter2@localhost:{port}/?token=hunter2"})
    results = [await check.becomes("ConnectionRefused")]
    await aiohttp_raw_server(peer, port=port)
    await check.becomes("Ready")
    peer.answers["/"] = {"status": 503}
    results.append(await check.becomes("BadStatus"))
    assert "hunter2" not in repr(results)
    assert peer.requests[0].query["token"] == "hunter2"
    assert peer.requests[0].headers["Authorization"].startswith("Basic ")


async def test_method_status_and_body(checking, aiohttp_raw_server, peer):
    server = await aiohttp_raw_server(peer)
    check = checking({"http": {"url": str(server.make_url("/")), "method": "POST", "status": 418, "body": "^lo+aded"}})
    await check.becomes("BadStatus")
    peer.answers["/"] = {"status": 418, "text": "loading"}
    await check.becomes("BodyMismatch")
    peer.answers["/"] = {"status": 418, "body": b"looaded \xff"}
    await check.becomes("Ready")
    assert peer.requests[0].method == "POST"


async def test_header_files_are_read_afresh(checking, aiohttp_raw_server, tmp_path):
    async def guarded(request):
        return web.Response(status=200 if request.headers["Authorization"] == "Bearer new" else 401)

    server, token = await aiohttp_raw_server(guarded), tmp_path / "token"
    headers = {"Authorization": {"file": str(token), "prefix": "Bearer "}}
    check = checking({"http": {"url": str(server.make_url("/")), "headers": headers}})
    await check.becomes("UnreadableFile")
    token.write_text("old\n")
    await check.becomes("BadStatus")
    token.write_text("new\r\n")
    await check.becomes("Ready")
    token.write_text("new\nX-Smuggled: hunter2")
    assert "hunter2" not in repr(await check.becomes("UnreadableFile"))


async def test_redirects_are_followed_on_one_server_only(checking, aiohttp_raw_server, peer):
    other = Peer()
    server, elsewhere = await aiohttp_raw_server(peer), await aiohttp_raw_server(other)
    peer.answers = {"/": {"status": 302, "headers": {"Location": "/next"}}, "/next": {"status": 500}}
    check = checking({"http": str(server.make_url("/"))})
    await check.becomes("BadStatus")
    peer.answers["/next"] = {"status": 302, "headers": {"Location": f"http://localhost:{elsewhere.port}/"}}
    await check.becomes("Redirected")
    assert not other.requests
    peer.answers["/next"] = {}
    await check.becomes("Ready")
    peer.answers["/next"] = peer.answers["/"]
    assert "more than 10 times" in (await check.becomes("Redirected")).cause


async def test_mutual_tls_with_files_that_rotate(checking, peer, tmp_path):
    ca = Certificate()
    context = ca.issue("catalog.test").server_context()
    context.load_verify_locations(cadata=ca.pem.decode())
    context.verify_mode = ssl.CERT_REQUIRED
    runner = web.ServerRunner(web.Server(peer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port(), ssl_context=context).start()
    cert, key = ca.issue("client").write(tmp_path, "client")
    tls = {"ca": Certificate().write(tmp_path, "ca")[0], "cert": cert, "key": key}
    url = f"https://127.0.0.1:{port}/"
    check = checking({"http": {"url": url, "tls": tls | {"serverName": "catalog.test"}}})
    await check.becomes("UntrustedCertificate")
    ca.write(tmp_path, "ca")
    await check.becomes("Ready")
    await checking({"http": {"url": url, "tls": tls}}).becomes("WrongCertificateName")
    await checking({"http": url, "invert": True}).becomes("UntrustedCertificate")
    await runner.cleanup()


async def test_an_endless_body_and_a_hang(checking, aiohttp_raw_server):
    async def misbehave(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await (response.write(b"x" * 65536) if request.path == "/endless" else asyncio.sleep(1))

    server = await aiohttp_raw_server(misbehave)
    await checking({"http": {"url": str(server.make_url("/endless")), "body": "y"}}).becomes("BodyMismatch")
    hanging = {"http": {"url": str(server.make_url("/hang")), "body": "y"}, "timeout": "100ms", "invert": True}
    await checking(hanging).becomes("Timeout")


async def test_proxy_variables_are_ignored(checking, aiohttp_raw_server, peer, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    await checking({"http": str((await aiohttp_raw_server(peer)).make_url("/"))}).becomes("Ready")
