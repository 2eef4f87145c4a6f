"""Watches, one test for each failure, with a scripted client and a clock that the test moves.

tests/cluster has the same failures against a real API server.
"""

import asyncio
import json

import pytest

from sidecar import Forbidden, Resource, Response, Unknown
from sidecar.base.tasks import Tasks
from sidecar.kube import store
from sidecar.kube.messages import Throttled, TooLarge
from sidecar.kube.store import Shape
from sidecar.kube.subscription import Subscription
from sidecar.kube.target import Target
from sidecar.kube.watch import WatchState
from sidecar.kube.watches import MAX_STREAMS, Watches
from tests.lab.clock import ManualClock

THINGS = Resource("test", "v1", "things", False)


class Server:
    """Stands in for `Client`."""

    def __init__(self, clock):
        self.clock, self.objects, self.version = clock, {}, 1
        self.requests = []  # (time, "list" or "metadata" or "watch", query)
        self.list_error = self.watch_error = None
        self.streams = {}  # The name that each follows, by its queue.

    def put(self, name, **fields):
        self.version += 1
        self.objects[name] = {"metadata": {"name": name, "resourceVersion": str(self.version)}, **fields}
        line = json.dumps({"type": "MODIFIED", "object": self.objects[name]}).encode() + b"\n"
        for queue, followed in self.streams.items():
            if followed in ("", name):
                queue.put_nowait(line)

    def send(self, *pieces):
        """None ends a stream."""
        for queue in self.streams:
            for piece in pieces:
                queue.put_nowait(piece)

    def sent(self, *kinds, since=0):
        return [when for when, kind, _ in self.requests if kind in kinds and when >= since]

    async def fetch(self, request, parse):
        query = request.query
        self.requests.append((self.clock.now(), "metadata" if request.headers else "list", query))
        await asyncio.sleep(0)
        if self.list_error:
            raise self.list_error.copy()
        items = [item for name, item in self.objects.items() if _name(query) in ("", name)]
        first = int(query.get("continue", 0))
        last = first + int(query.get("limit", len(items)))
        metadata = {"resourceVersion": str(self.version), "continue": str(last) if last < len(items) else ""}
        body = json.dumps({"metadata": metadata, "items": items[first:last]}).encode()
        if len(body) > request.max_body:
            raise TooLarge("TooLarge", "")
        return parse(Response(200, bytearray(body)))

    async def stream(self, request, limit, consume, opened):
        self.requests.append((self.clock.now(), "watch", request.query))
        if error := self.watch_error:
            await self.clock.sleep(0.25)
            raise error.copy()
        queue = asyncio.Queue()
        self.streams[queue] = _name(request.query)
        timer = self.clock.call_later(int(request.query["timeoutSeconds"]), lambda: queue.put_nowait(None))
        try:
            opened()
            while piece := await queue.get():
                consume(piece)
        finally:
            timer.cancel()
            del self.streams[queue]


def _name(query):
    return query.get("fieldSelector", "").removeprefix("metadata.name=")


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def server(clock):
    return Server(clock)


@pytest.fixture
async def follow(clock, server):
    tasks = Tasks()
    watches = Watches(server, clock, tasks)

    async def begin(name="", *, waiting=True, shape=None):
        subscription = Subscription(watches, name)
        watch = await subscription.read(Target(THINGS, name=name), shape or Shape())
        watch.subscription, watch.changes = subscription, []
        subscription.listen(lambda: watch.changes.append(clock.now()), waiting=waiting)
        return watch

    yield begin
    await tasks.supervise(asyncio.sleep(0))
    await tasks.close()


async def test_a_stream_delivers_changes_and_is_renewed_without_a_list(clock, server, follow):
    watch = await follow("a")
    await clock.advance(10)
    server.put("a")
    await clock.advance(0)
    assert (watch.changes, len(watch.store.values())) == ([10], 1)
    assert (len(server.sent("list", "metadata")), len(server.sent("watch"))) == (1, 4)


async def test_a_stream_that_nobody_waits_for_is_long(clock, server, follow):
    await follow("a", waiting=False)
    await clock.advance(29)
    assert len(server.sent("watch")) == 1


@pytest.mark.parametrize(
    "pieces",
    [[b'{"type": "ERROR", "object": {"code": 410}}\n'], [b'{"type": "DELE', None], [b"<html>\n"], [None]],
    ids=["410", "cut mid-line", "garbage", "closed at once"],
)
async def test_a_broken_stream_is_reported_and_followed_by_a_list(clock, server, follow, pieces):
    watch = await follow("a")
    await clock.advance(0.5)
    server.send(*pieces)
    await clock.advance(0)
    assert (watch.state, type(watch.error)) == (WatchState.FAILED, Unknown)
    server.put("a")
    await clock.advance(0.5)
    assert (watch.state, watch.error, len(watch.store.values())) == (WatchState.STREAMING, None, 1)


async def test_a_failing_list_backs_off_and_keeps_the_last_objects(clock, server, follow):
    server.put("a")
    watch = await follow("a")
    await clock.advance(0.5)
    server.list_error = Unknown("ApiError", "500")
    server.send(None)
    await clock.advance(60)
    assert 15 <= len(server.sent("metadata", since=30)) <= 31
    assert (len(watch.store.values()), len(watch.changes)) == (1, 2)  # The same error is not news.


async def test_a_throttled_stream_keeps_its_version(clock, server, follow):
    server.watch_error = Throttled("Throttled", "429")
    watch = await follow("a")
    await clock.advance(1)
    assert watch.state is WatchState.THROTTLED
    server.watch_error = None
    await clock.advance(1)
    assert (watch.state, watch.error, len(server.sent("list", "metadata"))) == (WatchState.STREAMING, None, 1)


async def test_a_forbidden_stream_is_replaced_by_polling_that_slows_down(clock, server, follow):
    server.watch_error = Forbidden("Forbidden", "")
    watch = await follow("a")
    await clock.advance(3)
    assert 8 <= len(server.sent("list")) <= 14
    await clock.advance(57)
    assert len(server.sent("list", "watch", since=30)) <= 30
    server.put("a")
    await clock.advance(1.6)
    assert (watch.error, len(watch.store.values())) == (None, 1)


async def test_a_refresh_trusts_a_stream_only_if_it_may(clock, server, follow):
    server.put("a")
    watch = await follow("a", waiting=False)
    await clock.advance(5)
    server.objects.clear()  # The stream has died in silence.
    await watch.subscription.refresh(clock.now(), trust_streams=True)
    assert not watch.subscription.changed
    await watch.subscription.refresh(clock.now(), trust_streams=False)
    assert (watch.subscription.changed, watch.store.values()) == (True, [])


async def test_an_unchanged_object_is_refreshed_by_its_metadata(clock, server, follow):
    server.put("a")
    watch = await follow("a", waiting=False)
    await clock.advance(5)
    await watch.subscription.refresh(clock.now(), trust_streams=False)
    assert (watch.subscription.changed, len(server.sent("list")), len(server.sent("metadata"))) == (False, 1, 1)


@pytest.mark.parametrize(("missing", "present"), [(1, 0), (12, 0), (13, 0), (500, 0), (1, 499)])
async def test_a_long_wait_costs_at_most_two_requests_a_second(clock, server, follow, missing, present):
    for number in range(missing + present):
        await follow(f"n{number}", waiting=number < missing)
    await clock.advance(90)
    assert len(server.sent("list", "metadata", "watch", since=30)) <= 2 * 60
    await clock.advance(0.2)
    assert len(server.streams) <= MAX_STREAMS
    assert {f"n{number}" for number in range(missing)} <= {*server.streams.values()} or missing > MAX_STREAMS


async def test_a_closed_subscription_costs_nothing(clock, server, follow):
    watch = await follow("a")
    await clock.advance(1)
    watch.subscription.close()
    await clock.advance(100)
    assert (server.streams, server.sent("list", "metadata", "watch", since=1)) == ({}, [])


async def test_pages_adapt_to_objects_of_any_size_and_only_verdicts_are_kept(server, follow):
    for number in range(120):
        server.put(f"n{number}", data="x" * (900_000 if 60 <= number < 80 else 10))
    watch = await follow(shape=Shape(keep=lambda item: len(item["data"])))
    assert watch.store.values() == [10] * 60 + [900_000] * 20 + [10] * 40


@pytest.mark.parametrize(
    ("limit", "value", "words"), [("MAX_OBJECTS", 3, "limit of 3"), ("MAX_KEPT", 1 << 20, "limit of 1 MiB")]
)
async def test_a_selection_past_a_limit_is_not_fetched_again_and_again(
    clock, server, follow, monkeypatch, limit, value, words
):
    monkeypatch.setattr(store, limit, value)
    for name in "abcd":
        server.put(name, data="x" * 300_000)
    watch = await follow()
    await clock.advance(500)
    await watch.subscription.refresh(clock.now(), trust_streams=False)
    assert words in watch.error.cause
    assert (watch.store, len(server.requests)) == (None, 1)
