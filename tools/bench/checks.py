"""Proves that a peer does the whole job before it is timed, since leaving out a part would be cheaper."""

import re
import time
from dataclasses import replace

import load
from errors import BenchmarkError
from load import RequestFailed, Route, Traffic
from origin import REAL_KEY, SMALL
from peers import PLACEHOLDER, Peer
from rig import Proxy, Rig

TRAFFIC = Traffic(SMALL)
LOG_PATIENCE_SECONDS = 3


def check_origin(rig: Rig) -> None:
    """The other checks rest on this: a 200 proves the swap, and only its CA sets the impostor apart."""
    origin = rig.origin
    direct = Route(origin.port, origin.port, origin.ca_file, REAL_KEY)
    _expect_refusal(rig, replace(direct, key=PLACEHOLDER), "401", "the origin accepts a placeholder")
    impostor = Route(origin.impostor_port, origin.impostor_port, origin.impostor_ca_file, REAL_KEY)
    load.send(rig.load_program, impostor, TRAFFIC, seconds=0)


def check_peer(rig: Rig, peer: Peer) -> None:
    with rig.running(peer) as proxy:
        _check_swap_and_log(rig, proxy)
        _check_login(rig, proxy)
    with rig.running(peer, rig.origin.impostor_port) as proxy:
        _check_verification(rig, proxy)


def _check_swap_and_log(rig: Rig, proxy: Proxy) -> None:
    # One more request opened the connection.
    sent = load.send(rig.load_program, proxy.route, TRAFFIC, seconds=0.1).requests + 1
    deadline = time.monotonic() + LOG_PATIENCE_SECONDS
    while (logged := proxy.request_log.read_text().count(SMALL.path)) < sent:
        if time.monotonic() > deadline:
            raise BenchmarkError(f"it logged {logged} of {sent} requests")
        time.sleep(0.05)


def _check_login(rig: Rig, proxy: Proxy) -> None:
    route = proxy.route
    stranger = replace(route, login=f"{route.login}x") if route.login else replace(route, key=f"{route.key}x")
    _expect_refusal(rig, stranger, "40[37]", "it accepts a wrong login")


def _check_verification(rig: Rig, proxy: Proxy) -> None:
    before = rig.origin.impostor_log.read_text()
    _expect_refusal(rig, proxy.route, "50[23]", "it accepts an untrusted origin")
    if rig.origin.impostor_log.read_text() != before:
        raise BenchmarkError("it sent a request to an untrusted origin")


def _expect_refusal(rig: Rig, route: Route, status_pattern: str, complaint: str) -> None:
    try:
        load.send(rig.load_program, route, TRAFFIC, seconds=0)
    except RequestFailed as failure:
        if re.search(f"status {status_pattern}$", str(failure)):
            return
        raise
    raise BenchmarkError(complaint)
