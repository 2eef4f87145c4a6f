"""`grpc`: the server's health service says SERVING."""

from google.protobuf.wrappers_pb2 import Int32Value, StringValue
from grpclib import GRPCError, Status
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.config import Configuration
from grpclib.exceptions import ProtocolError, StreamTerminatedError

from sidecar import Address, Broken, Check, Context, NotReady, Tls, dial_failure
from sidecar.checks.headers import Headers, check_headers, read_headers

_STATUS_NAMES = {1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}


class GrpcCheck(Check, frozen=True):
    address: Address
    service: str = ""
    tls: Tls | None = None
    metadata: Headers = {}

    def __post_init__(self) -> None:
        check_headers(self.metadata, r"(?i)(?!grpc-|te$|content-type$|user-agent$)[-_.0-9a-z]+")

    def label(self) -> str:
        return f"{self.address}/{self.service}".removesuffix("/")

    async def probe(self, context: Context) -> None:
        try:
            status = await self._ask()
        except GRPCError as error:
            raise self._meaning(error) from None
        except (OSError, ProtocolError, StreamTerminatedError) as error:
            raise dial_failure(self.address, error) from None
        said = _STATUS_NAMES.get(status, "UNKNOWN")
        if said == "SERVICE_UNKNOWN":
            raise self._meaning(GRPCError(Status.NOT_FOUND))
        if said != "SERVING":
            raise NotReady("NotServing", f"{self.label()} says {said}")

    async def _ask(self) -> int:
        metadata = {name.lower(): value for name, value in read_headers(self.metadata).items()}
        if not all(value.isascii() or name.endswith("-bin") for name, value in metadata.items()):
            raise Broken("Error", "gRPC metadata must be ASCII, unless its key ends in -bin")
        encoded = [(name, value.encode() if name.endswith("-bin") else value) for name, value in metadata.items()]
        trust = self.tls.context("h2") if self.tls else None
        name = (self.tls and self.tls.server_name) or None
        host, port = self.address.host, self.address.port
        # A new connection each time: gRPC's own reconnection backs off for far too long.
        async with Channel(host, port, ssl=trust, config=Configuration(ssl_target_name_override=name)) as channel:
            # On the wire the health messages are these. Their own classes cannot load beside grpcio's.
            check = UnaryUnaryMethod(channel, "/grpc.health.v1.Health/Check", StringValue, Int32Value)
            answer = await check(StringValue(value=self.service), metadata=encoded)
        return answer.value

    def _meaning(self, error: GRPCError) -> NotReady:
        if error.status is Status.NOT_FOUND:
            cause = f"{self.address} does not know the service {self.service!r}"
            return NotReady("UnknownService", cause, "check `service`, or leave it out to ask about the whole server")
        if error.status is Status.UNIMPLEMENTED:
            remedy = "register grpc.health.v1 in the server, or use a `tcp` check"
            return Broken("NoHealthService", f"{self.address} has no health service", remedy)
        return Broken("GrpcError", f"{self.address} answered {error.status.name}: {error.message}")
