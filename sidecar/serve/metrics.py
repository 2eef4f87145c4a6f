"""The text of /metrics. This module is imported at the first scrape, and a scrape never causes a probe."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CollectorRegistry, CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from sidecar.engine.gate import Gate
from sidecar.plugin.results import State
from sidecar.serve.saved import CheckHistory, Saved

# The `process_*` values that are the sum of both processes. The others are the supervisor's.
_SUMMED = ("process_resident_memory_bytes", "process_virtual_memory_bytes", "process_open_fds")


@dataclass(eq=False)
class Metrics(Collector):
    gate: Gate
    saved: Saved
    api_requests: int
    deaths: int
    resting: bool

    def render(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        saved = self.saved
        yield GaugeMetricFamily("readygate_open", "Whether the gate is open.", saved.was_open)
        yield GaugeMetricFamily("readygate_resting", "Whether the worker has exited to rest.", self.resting)
        yield GaugeMetricFamily(
            "readygate_forced_open", "Whether READYGATE_OPEN_AFTER opened the gate.", bool(saved.forced_open)
        )
        if saved.time_to_open is not None:
            text = "Seconds from the start until the gate first opened."
            yield GaugeMetricFamily("readygate_time_to_ready_seconds", text, saved.time_to_open)
        yield CounterMetricFamily("readygate_api_requests", "Requests to the API server.", self.api_requests)
        yield CounterMetricFamily("readygate_worker_deaths", "Workers that died and were replaced.", self.deaths)
        yield CounterMetricFamily(
            "readygate_config_reloads", "Changes of the configuration file that were loaded.", saved.reloads
        )
        yield CounterMetricFamily(
            "readygate_config_reload_failures",
            "Changes of the configuration file that were refused.",
            saved.reload_failures,
        )
        yield GaugeMetricFamily(
            "readygate_config_valid", "Whether the configuration file is valid now.", saved.config_is_valid
        )
        yield from self._checks()
        yield from self._processes()

    def _checks(self) -> Iterator[Metric]:
        labels = ["check", "state"]
        states = GaugeMetricFamily("readygate_check_state", "1 for the state that the check is in.", labels=labels)
        moves = CounterMetricFamily(
            "readygate_check_transitions", "How often the check has entered a state.", labels=labels
        )
        times = GaugeMetricFamily(
            "readygate_check_time_to_ready_seconds",
            "Seconds from the start until the check was first ready.",
            labels=["check"],
        )
        for name in self.gate.results:
            history = self.saved.checks.get(name) or CheckHistory()
            for state in State:
                states.add_metric([name, state], (history.state or State.PENDING) is state)
                moves.add_metric([name, state], history.transitions.get(state, 0))
            if history.time_to_ready is not None:
                times.add_metric([name], history.time_to_ready)
        yield from (states, moves, times)

    def _processes(self) -> Iterator[Metric]:
        """The sidecar as a whole, so that a new worker does not look like a restart."""
        own = [] if self.resting else ProcessCollector(registry=None).collect()
        added = {family.name: family.samples[0].value for family in own if family.name in _SUMMED}
        added["process_cpu_seconds"] = self.saved.cpu_seconds + time.process_time()
        for family in ProcessCollector(pid=os.getppid, registry=None).collect():
            family.samples = [s._replace(value=s.value + added.get(family.name, 0)) for s in family.samples]
            yield family
