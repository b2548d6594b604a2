"""A refusal names what really stopped the request, and a remedy that would help."""

import gzip
import json
import ssl

import pytest

from harness import Origin
from harness.h2_origin import H2Origin
from harness.rules import profile, rule

JSON = {"Content-Type": "application/json"}
GUARDED = (rule("guard", "action = deny", "json = /tools in web", "quiet = yes",
                "reason = Ask for server_tools = yes") + rule("rest"))
LARGE = json.dumps({"text": "x" * 5000}).encode()


def test_a_body_that_a_guard_cannot_read_does_not_get_the_guards_reason(gate):
    agent = gate.launch(GUARDED, max_inspect="4k")
    for body, headers, cause in [
        (LARGE, JSON, "larger than max_inspect"),
        (gzip.compress(LARGE), {**JSON, "Content-Encoding": "gzip"}, "larger than max_inspect"),
        (b'{"tools": ', JSON, "not valid JSON"),
        (b"{}", {**JSON, "Content-Encoding": "lzma"}, "Content-Encoding"),
    ]:
        refused = agent.post("https://api.test/", headers=headers, body=body)
        assert refused.refusal == (403, "uninspectable_body")
        line = gate.audit.last(id=refused.json()["request_id"])
        assert "quiet" not in line
        for told in [refused.json()["detail"], json.dumps(line)]:
            assert cause in told and "server_tools" not in told and "The rule guard judges bodies" in told
            assert ("max_inspect must be raised" in told) == ("max_inspect" in cause)
    assert b"server_tools" in agent.post("https://api.test/", headers=JSON, body=b'{"tools": "web"}').body

    refused = agent.post("https://api.test/", headers=JSON, body=LARGE).json()
    assert "Send a smaller body" in refused["detail"]
    (gate.folder / "body").write_bytes(LARGE)
    for question in [[refused["request_id"]], ["POST", "https://api.test/", "--body", "body"]]:
        told = gate.cli("explain", *question, status=1).stdout
        assert "max_inspect must be raised" in told and "server_tools" not in told


def test_a_body_too_large_for_a_person_gets_the_same_remedy(gate):
    agent = gate.launch(rule("mail", "action = queue", "reason = Mail needs approval"), max_inspect="4k")
    detail = agent.post("https://api.test/", headers=JSON, body=LARGE).json()["detail"]
    assert "max_inspect must be raised" in detail and "needs approval" not in detail
    assert "max_inspect must be raised" in gate.audit.last(event="request")["cause"]


def test_the_summary_of_a_run_gives_the_cause_and_the_remedy(laptop):
    laptop.write_policy(GUARDED, max_inspect="4k")
    laptop.serve()
    said = laptop.cli("run", "--no-jail", "--", "curl", "-so", "/dev/null", "--json", LARGE.decode(),
                      "https://api.test/").stderr
    assert "larger than max_inspect" in said and "must be raised" in said and "server_tools" not in said


def test_explain_shows_no_rule_for_requests_as_matching_a_connect(gate):
    gate.write_policy(rule("all") + rule("raw", "action = tunnel", host="other.test")
                      + profile("default", "rules = all, raw"))
    verdict = gate.explain("CONNECT", "api.test:443")
    assert (verdict["code"], verdict["rule"]) == ("no_rule", None)
    assert [(step["matches"], step["differs_in"]) for step in verdict["rules"]] == [
        (False, "action"), (False, "host")]
    said = gate.cli("explain", "CONNECT", "api.test:443", status=1).stdout
    assert "matches:" not in said and "allows no tunnel" in said and "explain GET https://api.test/`" in said
    assert "matches: tunnel" in gate.cli("explain", "CONNECT", "other.test:443", status=None).stdout


@pytest.mark.parametrize("kind", [Origin, H2Origin])
def test_an_origin_that_wants_a_client_certificate_is_reported_so(gate, authority, origins, kind):
    def start(version, mode):
        made = origins(kind) if kind is H2Origin else origins(context=authority.server_context("api.test"))
        context = made._context
        context.load_verify_locations(authority.root_file)
        context.maximum_version, context.verify_mode = version, mode
        gate.hosts[f"api.test:{made.port}"] = made.address
        return f"api.test:{made.port}"

    versions = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
    strict = [start(version, ssl.CERT_REQUIRED) for version in versions]
    lenient = [start(version, ssl.CERT_OPTIONAL) for version in versions]
    agent = gate.launch(rule("all", host=", ".join(strict + lenient)))
    for host in strict:
        for refused in [agent.get(f"https://{host}/"), agent.post(f"https://{host}/", body=LARGE)]:
            assert refused.refusal == (502, "upstream_tls")
            assert "wants a client certificate" in refused.json()["detail"]
            ended = gate.audit.wait_for(event="response", id=refused.json()["request_id"])
            assert "wants a client certificate" in ended["detail"]
    assert [agent.get(f"https://{host}/").status for host in lenient] == [200, 200]
