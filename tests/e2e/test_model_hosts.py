"""The presets for models on other hosts, with a running server. Their names are pinned to `origin`."""

import json

import pytest

from harness.rules import profile
from harness.s3 import REGION, made_up_keys, signed, verified_payload
from test_presets import service

BEDROCK = f"bedrock-runtime.{REGION}.amazonaws.com"
ARN = f"arn%3Aaws%3Abedrock%3A{REGION}%3A111122223333%3Aapplication-inference-profile%2Fa1"
VERTEX = "aiplatform.googleapis.com"
JSON = {"Content-Type": "application/json"}


def serve(gate, origin, host, *lines):
    gate.hosts[host] = origin.address
    gate.write_policy(service("models", *lines) + profile("default", "rules = models"))
    gate.serve()


def test_bedrock_gets_an_arn_as_it_was_sent_under_the_real_keys_signature(gate, origin):
    serve(gate, origin, BEDROCK, "preset = aws-bedrock", f"region = {REGION}")
    keys = made_up_keys(gate)
    gate.add_secret("models", key=f"{keys.access_key}:{keys.secret_key}")
    agent = gate.sandbox()
    url, body = f"https://{BEDROCK}/model/{ARN}/converse", b'{"messages": []}'
    assert signed(agent, "POST", url, body, JSON, "bedrock").status == 200
    assert origin.last.target == f"/model/{ARN}/converse"
    assert verified_payload(origin.last, keys) == body

    # Python's SDK sends no Content-Type unless it is given one.
    assert signed(agent, "POST", url.replace("/converse", "/invoke"), body, None, "bedrock").status == 200

    grounded = json.dumps({"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}).encode()
    assert signed(agent, "POST", url, grounded, JSON, "bedrock").refusal == (403, "denied")
    assert signed(agent, "POST", url, grounded, None, "bedrock").refusal == (403, "denied")
    assert len(origin.requests) == 2


def test_only_a_rule_that_says_so_reads_an_untyped_body_as_json(gate, origin):
    rule = "[rule {}]\nhost = api.test\njson = /a in {}\njson_untyped = {}\n".format
    agent = gate.launch(rule("lenient", 1, "yes") + rule("strict", 2, "no") + rule("twin", 1, "no")
                        + profile("default", "rules = twin, lenient, strict"))
    for headers, passing in [(JSON, [1, 2]), ({}, [1]), ({"Content-Type": "application/octet-stream"}, [1]),
                             ({"Content-Type": "application/x-www-form-urlencoded"}, []),
                             ({"Content-Type": "application/octet-stream; charset=utf-16"}, [])]:
        statuses = {a: agent.post("https://api.test/", headers, b'{"a": %d}' % a).status for a in (1, 2, 3)}
        assert statuses == {a: 200 if a in passing else 403 for a in (1, 2, 3)}, headers


@pytest.mark.parametrize("lines", ["", "json = /a present\nform = a present",
                                   "json = /a present\nmcp_tool = add"])
def test_json_untyped_goes_with_json_alone(gate, lines):
    gate.write_policy(f"[rule a]\nhost = api.test\njson_untyped = yes\n{lines}\n")
    assert "json_untyped" in gate.json("check", status=2)["errors"][0]["message"]


@pytest.mark.parametrize("lines, host, path, variable, header, scheme", [
    (["preset = aws-bedrock", f"region = {REGION}", "login = key"], BEDROCK, f"/model/{ARN}/invoke",
     "AWS_BEARER_TOKEN_BEDROCK", "Authorization", "Bearer "),
    (["preset = vertex-ai", "project = acme"], VERTEX,
     "/v1/projects/acme/locations/global/publishers/anthropic/models/m@1:rawPredict",
     "VERTEX_ACCESS_TOKEN", "Authorization", "Bearer "),
    (["preset = vertex-ai", "project = acme", "login = key"], VERTEX,
     "/v1beta1/publishers/google/models/m:generateContent", "GOOGLE_API_KEY", "x-goog-api-key", ""),
    (["preset = azure-openai", "host = azure.test"], "azure.test",
     "/openai/deployments/d/chat/completions?api-version=2024-10-21", "AZURE_OPENAI_API_KEY", "api-key", ""),
    (["preset = openai-compatible", "host = models.test"], "models.test", "/v1/chat/completions",
     "MODELS", "Authorization", "Bearer "),
], ids=["bedrock", "vertex-token", "vertex-key", "azure", "compatible"])
def test_a_key_is_swapped_where_the_hosts_clients_put_it(gate, origin, lines, host, path, variable, header,
                                                         scheme):
    serve(gate, origin, host, *lines)
    key = gate.add_secret("models")
    agent = gate.sandbox()
    url = f"https://{host}{path}"
    assert agent.post(url, {**JSON, header: scheme + agent.env[variable]}, b"{}").status == 200
    assert origin.last.headers[header] == scheme + key
    foreign = agent.post(url, {**JSON, header: scheme + "another-accounts-key-0123456789"}, b"{}")
    assert foreign.refusal == (403, "foreign_credential")
