"""/metrics. Imported at the first scrape; it only reads, so a scrape never wakes the gate."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CollectorRegistry, CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from sidecar.engine.engine import Runner
from sidecar.plugin.results import State
from sidecar.serve.reload import Reloader
from sidecar.serve.reporter import Reporter


def render(runner: Runner, reporter: Reporter, reloader: Reloader) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(runner, reporter, reloader))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


@dataclass(eq=False)
class _Snapshot(Collector):
    runner: Runner
    reporter: Reporter
    reloader: Reloader

    def collect(self) -> Iterator[Metric]:
        runner, reporter, reloader = self.runner, self.reporter, self.reloader
        yield GaugeMetricFamily("readygate_open", "Whether the gate is open.", runner.gate.open)
        yield GaugeMetricFamily("readygate_resting", "Whether checking has stopped.", not runner.running)
        if reporter.time_to_open is not None:
            text = "From start until the gate first opened."
            yield GaugeMetricFamily("readygate_time_to_ready_seconds", text, reporter.time_to_open)
        yield CounterMetricFamily("readygate_api_requests", "Requests to the API server.", runner.access.requests)
        yield CounterMetricFamily("readygate_config_reloads", "Changed files that were loaded.", reloader.reloads)
        yield CounterMetricFamily("readygate_config_reload_failures", "Files that were bad.", reloader.failures)
        yield GaugeMetricFamily("readygate_config_valid", "Whether the file is good now.", reloader.healthy)
        yield from self._checks()

    def _checks(self) -> Iterator[Metric]:
        labels = ["check", "state"]
        states = GaugeMetricFamily("readygate_check_state", "1 for the state that it is in.", labels=labels)
        moves = CounterMetricFamily("readygate_check_transitions", "Times it entered a state.", labels=labels)
        times = GaugeMetricFamily(
            "readygate_check_time_to_ready_seconds", "From start until it was first ready.", labels=["check"]
        )
        for name, result in self.runner.gate.results.items():
            for state in State:
                states.add_metric([name, state], result.state is state)
                moves.add_metric([name, state], self.reporter.transitions[name, state])
            if name in self.reporter.time_to_ready:
                times.add_metric([name], self.reporter.time_to_ready[name])
        yield from (states, moves, times)
