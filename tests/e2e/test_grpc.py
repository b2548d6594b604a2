"""gRPC between a real client, which has only the printed environment, and a real server."""

import ast
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import API, PATIENCE, TWO_APIS, api_with
from harness.grpc_origin import GrpcOrigin

PRELUDE = f"""
import os, queue, grpc

def channel_to(host):
    return grpc.secure_channel(host, grpc.ssl_channel_credentials())

channel = channel_to("api.test")

def call(style, name, request, credential="API", channel=channel, how="__call__", **options):
    method = getattr(getattr(channel, style)("/test.Service/" + name), how)
    metadata = [("authorization", "Bearer " + os.environ[credential])]
    return method(request, metadata=metadata, timeout={PATIENCE}, **options)

def conversation(name, **options):
    requests = queue.Queue()
    return requests.put, call("stream_stream", name, iter(requests.get, None), **options)

def failure(action):
    try:
        action()
    except grpc.RpcError as error:
        return error.code().name, error.details(), dict(error.trailing_metadata() or ())
"""


@pytest.fixture
def service(gate, authority):
    started = GrpcOrigin(authority)
    started.on("Echo", "unary_unary", lambda request, context: request)
    started.on("Chat", "stream_stream", lambda requests, context: (request.upper() for request in requests))
    gate.hosts.update(dict.fromkeys(["api.test", "other.test"], started.address))
    yield started
    started.close()


def run_client(agent, script):
    """Runs the script after PRELUDE, and returns the value that it leaves in `result`."""
    program = f"{PRELUDE}\n{textwrap.dedent(script)}\nprint(repr(result))"
    return ast.literal_eval(agent.run(sys.executable, "-c", program).stdout)


def key_in(context):
    return dict(context.invocation_metadata())["authorization"].removeprefix("Bearer ")


def test_all_four_call_styles_carry_the_real_key(gate, service):
    service.on("Split", "unary_stream", lambda request, context: iter(request.split()))
    service.on("Join", "stream_unary", lambda requests, context: b"+".join(requests))
    assert run_client(gate.launch(), """
        result = [call("unary_unary", "Echo", b"one"),
                  list(call("unary_stream", "Split", b"a b c")),
                  call("stream_unary", "Join", iter([b"a", b"", b"c"])),
                  list(call("stream_stream", "Chat", iter([b"a", b"", b"c"])))]
    """) == [b"one", [b"a", b"b", b"c"], b"a++c", [b"A", b"", b"C"]]
    assert [metadata["authorization"] for _, metadata in service.calls] == [f"Bearer {gate.keys['api']}"] * 4
    assert gate.audit.last(event="request", path="/test.Service/Chat")["decision"] == "allow"


@pytest.mark.parametrize("compression", ["NoCompression", "Gzip", "Deflate"])
def test_each_message_is_answered_before_the_next_is_sent(gate, service, compression):
    def chat(requests, context):
        context.set_compression(grpc.Compression[compression])
        yield from requests

    service.on("Chat", "stream_stream", chat)
    assert run_client(gate.launch(), f"""
        send, answers = conversation("Chat", compression=grpc.Compression.{compression})
        result = 0
        for message in [b"ping" * count for count in range(0, 500, 10)]:
            send(message)
            result += next(answers) == message
        send(None)
        result = result, list(answers), answers.code().name
    """) == (50, [], "OK")


def test_large_messages_and_many_calls_share_a_channel(gate, service):
    assert run_client(gate.launch(), """
        requests = [os.urandom(size) for size in [3 << 20] * 2 + [1000] * 60]
        calls = [call("unary_unary", "Echo", request, how="future") for request in requests]
        result = sum(each.result() == request for each, request in zip(calls, requests))
    """) == 62


def test_the_servers_own_status_and_trailers_arrive(gate, service):
    def missing(request, context):
        context.set_trailing_metadata([("hint-bin", b"\0\xff")])
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing: é")

    service.on("Missing", "unary_unary", missing)
    assert run_client(gate.launch(), 'result = failure(lambda: call("unary_unary", "Missing", b""))') == (
        "NOT_FOUND", "no such thing: é", {"hint-bin": b"\0\xff"})


def test_a_server_may_answer_while_the_client_is_still_sending(gate, service):
    service.on("First", "stream_stream", lambda requests, context: iter([next(requests)]))
    assert run_client(gate.launch(), """
        send, answers = conversation("First")
        send(b"only")
        result = list(answers), answers.code().name, call("unary_unary", "Echo", b"after")
    """) == ([b"only"], "OK", b"after")


def test_a_cancelled_call_is_cancelled_at_the_server(gate, service):
    ended = threading.Event()

    def watch(request, context):
        context.add_callback(ended.set)
        yield b"open"
        ended.wait(PATIENCE)

    service.on("Watch", "unary_stream", watch)
    service.on("Ended", "unary_unary", lambda request, context: b"%d" % ended.wait(PATIENCE / 2))
    assert run_client(gate.launch(), """
        answers = call("unary_stream", "Watch", b"")
        next(answers)
        answers.cancel()
        result = call("unary_unary", "Ended", b"")
    """) == b"1"


def test_an_echoed_key_is_masked_in_metadata_messages_and_status(gate, service):
    def echo(request, context):
        key = key_in(context)
        context.send_initial_metadata([("early", key)])
        yield key.encode()
        yield b"\x0a\x2b" + key.encode() + b"\x10\x01"
        context.set_trailing_metadata([("late", key), ("details-bin", b"\x08\x10\x12" + key.encode())])
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad key {key}")

    service.on("Leak", "unary_stream", echo)
    early, messages, (code, details, late) = run_client(gate.launch(), """
        answers = call("unary_stream", "Leak", b"")
        result = dict(answers.initial_metadata()), [next(answers), next(answers)], failure(answers.__next__)
    """)
    stars = "*" * len(gate.keys["api"])
    assert early["early"] == late["late"] == stars
    assert messages == [stars.encode(), b"\x0a\x2b" + stars.encode() + b"\x10\x01"]
    assert (code, details) == ("UNAUTHENTICATED", f"bad key {stars}")
    assert late["details-bin"][:-1] == b"\x08\x10\x12" + stars[:-1].encode()
    assert [alarm["code"] for alarm in gate.audit.lines(event="alarm")] == ["key_echoed"]


def test_a_key_in_a_compressed_message_fails_that_call_alone(gate, service):
    def echo(request, context):
        context.set_compression(grpc.Compression.Gzip)
        return key_in(context).encode() + b" padding" * 100

    service.on("Leak", "unary_unary", echo)
    failed, after = run_client(gate.launch(), """
        result = failure(lambda: call("unary_unary", "Leak", b"")), call("unary_unary", "Echo", b"after")
    """)
    assert failed and failed[0] != "DEADLINE_EXCEEDED" and after == b"after"
    line = gate.audit.response_to(path="/test.Service/Leak")
    assert (line["end"], line["code"]) == ("upstream_failed", "key_echoed")


def test_a_refused_call_gets_a_grpc_status(gate, service):
    unary, streaming, allowed = run_client(gate.launch(api_with(rule="path = /test.Service/Echo")), """
        result = [failure(lambda: call("unary_unary", "Other", b"")),
                  failure(conversation("Chat")[1].__next__),
                  call("unary_unary", "Echo", b"allowed")]
    """)
    for code, details, metadata in [unary, streaming]:
        assert (code, metadata["keygate-code"]) == ("PERMISSION_DENIED", "no_rule") and details
    assert allowed == b"allowed"
    assert [method for method, _ in service.calls] == ["/test.Service/Echo"]


def test_a_server_that_is_down_is_unavailable(gate, service):
    agent = gate.launch(API)
    service.close()
    code, _, metadata = run_client(agent, 'result = failure(lambda: call("unary_unary", "Echo", b""))')
    assert (code, metadata["keygate-code"]) == ("UNAVAILABLE", "upstream_unreachable")
    gate.audit.wait_for(event="response", status=502)


def test_a_revocation_ends_the_calls_that_used_the_key_and_no_others(gate, service):
    agent, both_open, revoked = gate.launch(TWO_APIS), threading.Event(), threading.Event()

    def rendezvous(request, context):
        both_open.set()
        revoked.wait(PATIENCE)
        return b""

    service.on("Rendezvous", "unary_unary", rendezvous)
    with ThreadPoolExecutor(1) as background:
        client = background.submit(run_client, agent, """
            other = {"credential": "OTHER", "channel": channel_to("other.test")}
            (send, answers), (send_other, other_answers) = conversation("Chat"), conversation("Chat", **other)
            send(b"a"), next(answers), send_other(b"b"), next(other_answers)
            call("unary_unary", "Rendezvous", b"", **other)
            send_other(b"still here")
            result = (failure(answers.__next__), next(other_answers),
                      failure(lambda: call("unary_unary", "Echo", b"")))
            send(None), send_other(None)
        """)
        assert both_open.wait(PATIENCE), client.result()
        assert gate.json("secret", "revoke", "api")["streams_cut"] == 1
        revoked.set()
        cut, spared, (code, _, metadata) = client.result()
    assert cut[0] not in ("OK", "DEADLINE_EXCEEDED")
    assert spared == b"STILL HERE"
    assert (code, metadata["keygate-code"]) == ("PERMISSION_DENIED", "credential_revoked")
    assert gate.audit.wait_for(event="response", end="cut")["code"] == "credential_revoked"
