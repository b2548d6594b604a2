"""Proves that a peer does the whole job before it is timed, since leaving out a part would be cheaper."""

import re
import time
from dataclasses import replace

import content
import load
from errors import BenchmarkError, blaming
from load import RequestFailed, Route, Traffic
from origin import REAL_KEY, SMALL, ModelCall, Resource, model_call
from peers import PLACEHOLDER, Peer
from policies import last_denied_path
from rig import Proxy, Rig
from subject import KEYGATE

HTTP1, HTTP2 = Traffic(SMALL), Traffic(SMALL, streams=2)
LOG_PATIENCE_SECONDS = 3


def check_origin(rig: Rig) -> None:
    """The other checks rest on this: a 200 proves the swap, on the HTTP/2 port it proves the protocol too,
    and only its CA sets the impostor apart."""
    origin = rig.origin
    impostor = Route(origin.impostor_port, origin.impostor_port, origin.impostor_ca_file, REAL_KEY)
    for traffic, port in ((HTTP1, origin.port), (HTTP2, origin.http2_port)):
        unswapped = Route(port, port, origin.ca_file, PLACEHOLDER)
        _expect_refusal(rig, unswapped, traffic, "401", "the origin accepts a placeholder")
        load.send(rig.load_program, impostor, traffic, seconds=0)
    direct = Route(origin.http2_port, origin.http2_port, origin.ca_file, REAL_KEY)
    _expect_refusal(rig, direct, HTTP1, "505", "the origin accepts HTTP/1.1 on its HTTP/2 port")


def check_peer(rig: Rig, peer: Peer) -> None:
    for traffic in filter(peer.can_carry, (HTTP1, HTTP2)):
        with blaming("over HTTP/2" if traffic.http2 else "over HTTP/1.1"):
            with rig.running(peer, traffic) as proxy:
                _check_swap_and_log(rig, proxy, traffic)
                _check_login(rig, proxy, traffic)
            with rig.running(peer, traffic, rig.origin.impostor_port) as proxy:
                _check_verification(rig, proxy, traffic)


def check_decoys(rig: Rig, peer: Peer) -> None:
    """The last rule allows the whole origin, so a refusal there proves that the others are in force."""
    denied = Traffic(Resource(last_denied_path(peer.decoys)))
    with rig.running(peer, HTTP1) as proxy:
        _check_swap_and_log(rig, proxy, HTTP1)
        _expect_refusal(rig, proxy.route, denied, "403", "it ignores a deny rule")


def check_preset(rig: Rig, traffic: Traffic, call: ModelCall) -> None:
    """A refusal for what stands last in the body proves that the preset's rules read all of it."""
    body = content.with_tool(call.body, call.provider.forbidden_tool)
    forbidden = replace(traffic, resource=model_call(call.provider, body, call.events))
    with rig.running(KEYGATE, traffic) as proxy:
        _expect_refusal(rig, proxy.route, forbidden, "403", "it allows a tool that the preset forbids")


def _check_swap_and_log(rig: Rig, proxy: Proxy, traffic: Traffic) -> None:
    # One more request opened the connection.
    sent = load.send(rig.load_program, proxy.route, traffic, seconds=0.1).requests + 1
    deadline = time.monotonic() + LOG_PATIENCE_SECONDS
    while (logged := proxy.request_log.read_text().count(SMALL.path)) < sent:
        if time.monotonic() > deadline:
            raise BenchmarkError(f"it logged {logged} of {sent} requests")
        time.sleep(0.05)


def _check_login(rig: Rig, proxy: Proxy, traffic: Traffic) -> None:
    route = proxy.route
    stranger = replace(route, login=f"{route.login}x") if route.login else replace(route, key=f"{route.key}x")
    _expect_refusal(rig, stranger, traffic, "40[37]", "it accepts a wrong login")


def _check_verification(rig: Rig, proxy: Proxy, traffic: Traffic) -> None:
    before = rig.origin.impostor_log.read_text()
    _expect_refusal(rig, proxy.route, traffic, "50[23]", "it accepts an untrusted origin")
    if rig.origin.impostor_log.read_text() != before:
        raise BenchmarkError("it sent a request to an untrusted origin")


def _expect_refusal(rig: Rig, route: Route, traffic: Traffic, status_pattern: str, complaint: str) -> None:
    try:
        load.send(rig.load_program, route, traffic, seconds=0)
    except RequestFailed as failure:
        if re.search(f"status {status_pattern}$", str(failure)):
            return
        raise
    raise BenchmarkError(complaint)
