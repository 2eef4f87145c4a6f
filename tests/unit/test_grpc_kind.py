"""Against the official grpcio server. etcd's is in the cluster tests."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from tests.lab.certificates import Certificate
from tests.lab.local import free_port

Status = health_pb2.HealthCheckResponse


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture
def serve(stack, address):
    def begin(servicer=None, credentials=None):
        server = grpc.server(ThreadPoolExecutor(2))
        if servicer:
            health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
        server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        server.start()
        stack.callback(server.stop, None)
        return server

    return begin


async def test_a_catalog_that_loads_slowly_is_pending_until_it_serves(checking, serve, address):
    check, servicer = checking({"grpc": {"address": address, "service": "catalog"}}), health.HealthServicer()
    await check.becomes("ConnectionRefused")
    server = serve(servicer)
    await check.becomes("UnknownService")
    for status, reason in [
        (Status.NOT_SERVING, "NotServing"),
        (Status.SERVING, "Ready"),
        (Status.UNKNOWN, "NotServing"),
    ]:
        servicer.set("catalog", status)
        await check.becomes(reason)
    server.stop(None)
    await check.becomes("ConnectionRefused")


async def test_a_server_without_the_health_service(checking, serve, address):
    serve()
    await checking({"grpc": address, "invert": True}).becomes("NoHealthService")


async def test_a_server_that_is_not_grpc(checking, aiohttp_raw_server):
    async def hello(request):
        return web.Response()

    server = await aiohttp_raw_server(hello)
    await checking({"grpc": f"127.0.0.1:{server.port}"}).becomes("ConnectionFailed")


async def test_metadata(checking, serve, address, tmp_path):
    class Guarded(health.HealthServicer):
        def Check(self, request, context):
            if not {("token", "new"), ("trace-bin", "é".encode())} <= set(context.invocation_metadata()):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "who?")
            return super().Check(request, context)

    serve(Guarded())
    (tmp_path / "token").write_text("old")
    metadata = {"Token": {"file": str(tmp_path / "token")}, "trace-bin": "é"}
    check = checking({"grpc": {"address": address, "metadata": metadata}})
    assert "UNAUTHENTICATED" in (await check.becomes("GrpcError")).cause
    (tmp_path / "token").write_text("new")
    await check.becomes("Ready")


async def test_mutual_tls_with_files_that_rotate(checking, serve, address, tmp_path):
    ca = Certificate()
    leaf = ca.issue("catalog.test")
    serve(health.HealthServicer(), grpc.ssl_server_credentials([(leaf.key_pem, leaf.pem)], ca.pem, True))
    cert, key = ca.issue("client").write(tmp_path, "client")
    tls = {"ca": Certificate().write(tmp_path, "ca")[0], "cert": cert, "key": key}
    check = checking({"grpc": {"address": address, "tls": tls | {"serverName": "catalog.test"}}})
    await check.becomes("UntrustedCertificate")
    ca.write(tmp_path, "ca")
    await check.becomes("Ready")
    await checking({"grpc": {"address": address, "tls": tls}}).becomes("WrongCertificateName")
    Certificate().issue("stranger").write(tmp_path, "client")
    await check.becomes("ConnectionFailed")
