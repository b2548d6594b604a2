"""What is sent, and the figures that are drawn from it. A new row of the report is a new entry here."""

from collections.abc import Callable
from dataclasses import dataclass

import content
from load import Traffic
from origin import (
    BASE64, EVENTS, GZIP, JSON, KEY_EXCHANGE, LARGE, NESTED, SMALL, SOURCE, UPLOAD, Resource, model_call,
)
from others import HAPROXY
from peers import Peer
from providers import ANTHROPIC, PROVIDERS, Provider
from subject import KEYGATE, Scale, variant

# A short turn: a sentence and a call of a tool. A longer reply would hide more of the request's cost.
REPLY_EVENTS = 50
CALL_SIZES = {"100k": ("100 KB", 100_000), "400k": ("400 KB", 400_000), "2m": ("2 MB", 2_000_000)}


@dataclass(frozen=True)
class Sample:
    """One round of one workload on one peer."""

    connections: int
    requests: int
    body_bytes: int
    seconds: float
    median_latency: float
    cpu_seconds: float
    memory_growth_bytes: int
    resident_bytes: int
    inflating_seconds: float  # What zlib takes over one response, if that is compressed.


@dataclass(frozen=True)
class Figure:
    """A row of the report. Less is better."""

    label: str  # May name the {connections} and their {streams}.
    unit: str
    read: Callable[[Sample], float]
    target: float | None = None  # The most that keygate may spend, as a multiple of the baseline.
    allowance: Callable[[Sample], float] = lambda sample: 0  # Is added to the baseline.


@dataclass(frozen=True)
class Workload:
    name: str
    traffic: Traffic
    figures: tuple[Figure, ...]
    variants: tuple[Peer, Peer] | None = None  # Two set-ups of keygate, which run in place of the peers.

    @property
    def is_paired(self) -> bool:
        """With one connection, sharing a core would add to the latency, and hide the cost of waking."""
        resource = self.traffic.resource
        return self.traffic.connections > 1 or resource in (LARGE, UPLOAD) or resource.is_realistic

    @property
    def compared(self) -> tuple[Peer, Peer]:
        """The one that is judged, and its baseline."""
        return self.variants or (KEYGATE, HAPROXY)


def _cpu_per_request(sample: Sample) -> float:
    return sample.cpu_seconds / sample.requests * 1e6


def _cpu_per_gibibyte(sample: Sample) -> float:
    return sample.cpu_seconds / sample.body_bytes * 2**30


def _median_latency(sample: Sample) -> float:
    return sample.median_latency * 1e6


def _memory_per_connection(sample: Sample) -> float:
    return sample.memory_growth_bytes / sample.connections / 2**10


def _resident_mebibytes(sample: Sample) -> float:
    return sample.resident_bytes / 2**20


def _half_of_inflating(sample: Sample) -> float:
    return sample.inflating_seconds / 2 * 1e6


def _call(name: str, label: str, provider: Provider, body: bytes, target: float | None,
          events: int = REPLY_EVENTS) -> Workload:
    traffic = Traffic(model_call(provider, body, events), mode="calls")
    return Workload(name, traffic, (Figure(f"CPU per model call, {label}", "µs", _cpu_per_request, target),))


def _download(name: str, label: str, resource: Resource) -> Workload:
    figure = Figure(f"CPU per GiB of scrubbed {label}", "s", _cpu_per_gibibyte, 1.2)
    return Workload(name, Traffic(resource), (figure,))


def _memory(name: str, label: str, larger: Peer, smaller: Peer, target: float) -> Workload:
    figure = Figure(label, "MiB", _resident_mebibytes, target)
    return Workload(name, Traffic(SMALL, mode="idle"), (figure,), (larger, smaller))


def _growth(name: str, label: str, larger: Peer, smaller: Peer, connections: int = 32,
            resource: Resource = SMALL, target: float | None = None) -> Workload:
    figure = Figure(label, "µs", _cpu_per_request, target)
    return Workload(name, Traffic(resource, connections), (figure,), (larger, smaller))


_SHARING = Scale(profiles=1000, profiles_share_rules=True)

_TABLE = (
    *(
        _call(f"{provider.api.name}-{name}", f"{provider.label}, {label}", provider, provider.call(size), 1.3)
        for provider in PROVIDERS
        for name, (label, size) in CALL_SIZES.items()
    ),
    _call("images", "10 MB of base64 images", ANTHROPIC, content.image_call(10_000_000), 1.2),
    _call("one-event", "Anthropic, 400 KB, with a reply of one event", ANTHROPIC, ANTHROPIC.call(400_000),
          target=None, events=1),
    _download("source", "source code", SOURCE),
    _download("json", "JSON", JSON),
    _download("base64", "base64", BASE64),
    Workload("gzip", Traffic(GZIP), (
        Figure("CPU per scrubbed gzip of 4 MiB; the ratio is to haproxy plus half of zlib", "µs",
               _cpu_per_request, 1.0, _half_of_inflating),
    )),
    Workload("busy", Traffic(SMALL, connections=32), (
        Figure("CPU per kept-alive 1 KiB request, {connections} connections", "µs", _cpu_per_request, 0.9),
    )),
    Workload("single", Traffic(SMALL), (
        Figure("CPU per kept-alive 1 KiB request, one connection", "µs", _cpu_per_request, 1.0),
        Figure("Median latency, one connection", "µs", _median_latency, 1.1),
    )),
    Workload("events", Traffic(EVENTS, mode="events"), (
        Figure("Median delay of a server-sent event", "µs", _median_latency, 1.1),
    )),
    Workload("http2", Traffic(SMALL, connections=8, streams=8), (
        Figure(
            "CPU per kept-alive 1 KiB request, HTTP/2, {connections} × {streams} streams",
            "µs",
            _cpu_per_request,
            1.0,
        ),
    )),
    Workload("fresh", Traffic(SMALL, connections=8, mode="fresh"), (
        Figure(f"CPU per new connection ({KEY_EXCHANGE}) with one request", "µs", _cpu_per_request, 1.2),
    )),
    Workload("down", Traffic(LARGE), (
        Figure("CPU per GiB down", "s", _cpu_per_gibibyte, 1.0),
    )),
    Workload("up", Traffic(UPLOAD), (
        Figure("CPU per GiB up", "s", _cpu_per_gibibyte, 1.0),
    )),
    Workload("idle", Traffic(SMALL, connections=5000, mode="idle"), (
        Figure("Memory per idle connection, at {connections:,}", "KiB", _memory_per_connection, 1.25),
    )),
    _growth("connections", "Connections", variant("320", connections=320), variant("32")),
    _growth("hosts", "Hosts in use, over {connections} connections",
            variant("100", Scale(hosts=100)), variant("10", Scale(hosts=10)), connections=100),
    _growth("stored-keys", "Stored keys, of which the profile has one",
            variant("1,000", Scale(keys=1000, keys_in_profile=False)),
            variant("10", Scale(keys=10, keys_in_profile=False)), target=1.1),
    _growth("keys", "Keys in the profile, each for its own host",
            variant("1,000", Scale(keys=1000)), variant("10", Scale(keys=10)), target=1.1),
    _growth("host-keys", "Keys in the profile, all for this host",
            variant("100", Scale(keys=100, keys_share_host=True)),
            variant("10", Scale(keys=10, keys_share_host=True))),
    _growth("rules", "Rules, of which only the last matches",
            variant("10,000", Scale(rules=10_000)), variant("10", Scale(rules=10)),
            resource=NESTED, target=1.1),
    _growth("workers", "Workers; the second shares the load's core",
            variant("2", Scale(workers=2)), variant("1")),
    _memory("profiles", "Memory of 1,000 profiles: rules that they share",
            variant("1,000", _SHARING), variant("0", Scale(profiles=1000)), target=1.5),
    _memory("reload", "Memory of 1,000 profiles that share 1,000 rules: reloads",
            variant("3", _SHARING, reloads=3), variant("0", _SHARING), target=1.1),
)

WORKLOADS = {workload.name: workload for workload in _TABLE}
