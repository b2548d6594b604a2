"""A `_method` field in a body is judged as an override header is."""

import gzip
import json
import os

import pytest
import zstandard

from harness import LAST_CHUNK, chunk, head, wait_for
from harness.bodies import FORM, JSON
from harness.judging import multipart
from harness.rules import body_flag, profile, rule

URL = "https://api.test/item"
POLICY = (rule("write", "method = POST, PUT", "path = /item")
          + rule("form", "method = POST", "path = /form", "form = id in 7")
          + rule("post", "method = POST", "path = /asked")
          + rule("delete", "method = DELETE", "path = /asked", "action = queue")
          + profile("default", "rules = write, form, post, delete"))
PADDING = "x" * 300_000
MULTIPART = {"Content-Type": "multipart/form-data; boundary=edge"}
NAMED = "Content-Disposition: form-data; name="
GZIP = {"Content-Encoding": "gzip"}


def bodies(method, padding=""):
    form = f"a={padding}&_method={method}".encode()
    return {
        "form": (FORM, form),
        "untyped": ({}, form),
        "json": (JSON, json.dumps({"a": padding, "_method": method})),
        "multipart": (MULTIPART, multipart((NAMED + "a", padding), (NAMED + "_method", method))),
        "gzip": ({**FORM, **GZIP}, gzip.compress(form)),
        "unknown coding": ({**FORM, "Content-Encoding": "utf-8"}, form),
    }


@pytest.fixture
def agent(gate):
    return gate.launch(POLICY)


def test_both_methods_must_pass(gate, origin, agent):
    for kind, (headers, body) in bodies("delete").items():
        assert agent.post(URL, headers, body).refusal == (403, "no_rule"), kind
    assert origin.requests == []
    assert {line["method_override"] for line in gate.audit.lines(event="request")} == {"DELETE"}
    for kind, (headers, body) in bodies("PUT").items():
        assert agent.post(URL, headers, body).status == 200, kind


def test_a_body_that_only_the_origin_could_read_is_refused(origin, agent):
    form = b"_method=DELETE"
    wide = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=24))
    stream = wide.compressobj()
    for headers, body in [
            ({**FORM, **GZIP}, form),
            ({**FORM, "Content-Encoding": "gzip, gzip"}, gzip.compress(gzip.compress(form))),
            ({**FORM, "Content-Encoding": "zstd"}, stream.compress(form) + stream.flush()),
            ({"Content-Type": "application/json; charset=UTF-16le"}, '{"_method":"A"}'.encode("utf-16le"))]:
        assert agent.post(URL, headers, body).refusal == (403, "uninspectable_body"), headers
    assert origin.requests == []
    assert agent.post(URL, {"Content-Type": "application/json; charset=gbk"}, "{}").status == 200


@pytest.mark.parametrize("parameters", ["xboundary=edge; boundary=b", 'a="boundary=edge;"; boundary=b',
                                        "BOUNDARY=b; xboundary=edge", 'boundary="edge,b"'])
def test_a_decoy_boundary_hides_nothing(agent, parameters):
    headers = {"Content-Type": f"multipart/form-data; {parameters}"}
    assert agent.post(URL, headers, multipart((NAMED + "_method", "DELETE"))).refusal == (403, "no_rule")


@pytest.mark.parametrize("boundary", ["boundary", "one,two"])
def test_a_file_may_hold_the_word_of_its_boundary(agent, boundary):
    text = f"the {boundary} -- of it\r\nand\n\n" + "more\n" * 6000
    body = f"--{boundary}\r\n{NAMED}file\r\n\r\n{text}\r\n--{boundary}--\r\n"
    headers = {"Content-Type": f'multipart/form-data; boundary="{boundary}"'}
    assert agent.post(URL, headers, body).status == 200


def test_a_rule_that_reads_the_form_judges_it_too(agent):
    assert agent.post("https://api.test/form", FORM, "id=7&payment_method=card").status == 200
    assert agent.post("https://api.test/form", FORM, "id=7&_method=PUT").refusal == (403, "no_rule")


def test_the_stricter_rule_decides(gate, origin, agent):
    assert agent.post("https://api.test/asked", FORM, "_method=DELETE").refusal == (403, "queued")
    assert origin.requests == []
    gate.cli("approve", gate.json("pending")[0]["id"])
    wait_for(lambda: origin.requests, "the approved request")
    assert origin.last.body == b"_method=DELETE"


def test_it_may_not_differ_from_a_header(agent):
    headers = {**FORM, "X-HTTP-Method-Override": "PUT"}
    assert agent.post(URL, headers, "_method=DELETE").refusal == (400, "bad_request")


def test_explain_agrees(gate):
    gate.write_policy(POLICY)
    answer = gate.explain("POST", URL, "--header", "Content-Type: application/json",
                          *body_flag(gate, '{"_method": "DELETE"}'))
    assert answer["decision"] == "deny"


@pytest.mark.parametrize("kind", bodies(""))
def test_a_large_body_is_cut_before_its_end(gate, origin, agent, kind):
    padding = os.urandom(150_000).hex() + "x" * 3_000_000
    headers, body = bodies("PUT", padding)[kind]
    assert agent.post(URL, headers, body).status == 200
    headers, body = bodies("DELETE", padding)[kind]
    assert agent.post(URL, headers, body).refusal == (403, "no_rule")
    assert gate.audit.wait_for(event="response", code="no_rule")["bytes_up"] < len(body)


def test_a_large_body_still_streams(origin, agent):
    seen = []

    def read(request):
        seen.extend(map(len, request.pieces()))
        request.reply()

    origin.on("/item", read, read_body=False)
    tunnel = agent.tunnel()
    tunnel.send(head("POST /item HTTP/1.1", {"Host": "api.test", "Transfer-Encoding": "chunked", **FORM}))
    tunnel.send(chunk(f"a={PADDING}".encode()))
    wait_for(lambda: sum(seen) > len(PADDING), "the start of the body")
    tunnel.send(chunk(b"&b=1") + LAST_CHUNK)
    assert tunnel.response("POST").status == 200
