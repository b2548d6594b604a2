"""Runs one workload on every peer that can carry it."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import content
import load
from errors import blaming
from load import Traffic
from origin import Resource
from peers import Peer
from rig import Proxy, Rig
from workloads import Sample

WARM_UP_SECONDS = 0.2
# A proxy may still be logging the last request when the client has its response.
SETTLE_SECONDS = 0.03

Samples = dict[Peer, list[Sample]]


def measure(
    rig: Rig, traffic: Traffic, rounds: int, seconds: float, paired: tuple[Peer, ...] = ()
) -> Samples:
    """`paired` peers carry their loads at the same time, on the same core, and so meet the same noise."""
    if traffic.mode == "idle":
        return {peer: [_measure_at_rest(rig, peer, traffic)] for peer in rig.peers_for(traffic)}
    peers = rig.peers_for(traffic)
    turns = [[peer for peer in peers if peer in paired], *([peer] for peer in peers if peer not in paired)]
    return _measure_in_turns(rig, traffic, turns, rounds, seconds)


def _measure_in_turns(
    rig: Rig, traffic: Traffic, turns: list[list[Peer]], rounds: int, seconds: float
) -> Samples:
    """A different turn starts each round, so that noise hits all alike."""
    samples: Samples = {peer: [] for peer in rig.peers_for(traffic)}
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        proxies = {peer: stack.enter_context(rig.running(peer, traffic)) for peer in samples}

        def sample(peer: Peer, seconds: float = seconds) -> Sample:
            with blaming(peer.name):
                return take_sample(rig, proxies[peer], peer.traffic_for(traffic), seconds)

        for peer in samples:
            sample(peer, WARM_UP_SECONDS)
        for _ in range(rounds):
            for turn in turns:
                for peer, taken in zip(turn, pool.map(sample, turn)):
                    samples[peer].append(taken)
            turns = turns[1:] + turns[:1]
    return samples


def _measure_at_rest(rig: Rig, peer: Peer, traffic: Traffic) -> Sample:
    """One round: memory is not disturbed by noise, and a second would reuse what the first had freed."""
    with blaming(peer.name), rig.running(peer, traffic) as proxy:
        # What a proxy sets up for its first request is no cost of a connection.
        load.send(rig.load_program, proxy.route, Traffic(traffic.resource), seconds=0)
        return take_sample(rig, proxy, traffic, seconds=0.5)


def _inflating_seconds(resource: Resource) -> float:
    """It is timed in every round, because the machine's speed varies."""
    return content.inflating_seconds(resource.download()) if resource.gzipped and resource.download else 0


def take_sample(rig: Rig, proxy: Proxy, traffic: Traffic, seconds: float) -> Sample:
    memory_before = proxy.server.resident_bytes()
    with load.connected(rig.load_program, proxy.route, traffic, seconds) as client:
        time.sleep(SETTLE_SECONDS)
        cpu_before = proxy.server.cpu_seconds()
        outcome = client.run()
        time.sleep(SETTLE_SECONDS)
        resource, resident_bytes = traffic.resource, proxy.server.resident_bytes()
        return Sample(
            connections=traffic.connections,
            requests=outcome.requests,
            body_bytes=outcome.requests * (resource.request_bytes + resource.response_bytes),
            seconds=outcome.seconds,
            median_latency=outcome.median_latency,
            cpu_seconds=proxy.server.cpu_seconds() - cpu_before,
            memory_growth_bytes=resident_bytes - memory_before,
            resident_bytes=resident_bytes,
            inflating_seconds=_inflating_seconds(resource),
        )
