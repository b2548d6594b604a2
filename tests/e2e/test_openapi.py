"""openapi.json says what the admin API takes and what it answers."""

import base64
import http.client
import json
import re
import socket
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from harness import api_with, mail, wait_for
from harness.admin import ANY_PORT, Admin, new_token
from harness.oauth import CREDENTIAL, Provider

ADMIN = Path(__file__).resolve().parents[2] / "proxy/admin"
DOCUMENT = json.loads((ADMIN / "console/openapi.json").read_text())
OPERATIONS = {(method.upper(), path): operation
              for path, methods in DOCUMENT["paths"].items() for method, operation in methods.items()}

POLICY = api_with(rule="exposes = private, untrusted, outbound\nusage = yes") + """
    [profile default]
    rules = api
    submit = queue
    trifecta = ask
    record = yes

    [profile lax]
    rules = api
    submit = queue
"""


OAUTH = f"""
    [credential oauth]
    host = other.test
    device_url = https://auth.test/device
    revoke_url = https://auth.test/revoke
    {CREDENTIAL}
"""


def resolved(schema):
    while "$ref" in schema:
        _, _, kind, name = schema["$ref"].split("/")
        schema = DOCUMENT["components"][kind][name]
    return schema


def closed(schema):
    """The document lets a reply gain members. This does not, so that an undocumented one fails."""
    schema = dict(resolved(schema))
    if "allOf" in schema:
        parts = [resolved(part) for part in schema["allOf"]]
        schema = {"type": "object",
                  "required": [name for part in parts for name in part.get("required", [])],
                  "properties": {name: each for part in parts for name, each in part["properties"].items()}}
    if "properties" in schema:
        schema["properties"] = {name: closed(each) for name, each in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [closed(each) for each in schema["anyOf"]]
    return schema


def schema_of(message):
    return resolved(message)["content"]["application/json"]["schema"]


def documented_inputs(operation):
    inputs = schema_of(operation["requestBody"]).get("properties", {}) if "requestBody" in operation else {}
    return {name: resolved(schema)["type"] for name, schema in inputs.items()}


def route_table():
    """{(method, path): {input: type}}, from the source."""
    source = (ADMIN / "api/routes.c").read_text()
    rows = re.findall(r'\{\s*"(GET|POST)",\s*"([^"]+)",\s*\w+,[^,]+,\s*"([^"]*)"', source)
    assert len(rows) == len(re.findall(r'"(?:GET|POST)",', source)), "a row was not understood"
    types = {"!": "boolean", "[": "array"}
    return {(method, path): {word.lstrip("!["): types.get(word[0], "string") for word in inputs.split()}
            for method, path, inputs in rows}


class CheckedApi:
    """Calls over the Unix socket, and holds each input and reply against the document."""

    def __init__(self, gate):
        self.path = gate.home / "admin.sock"
        self.succeeded = set()

    def send(self, method, path, body):
        connection = http.client.HTTPConnection("keygate")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(str(self.path))
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, json.load(response)

    def __call__(self, route, subject=None, status=200, **inputs):
        method, template = route.split()
        operation = OPERATIONS[method, template]
        path = re.sub(r"\{\w+\}", str(subject), template)
        answered, reply = self.send(method, path, json.dumps(inputs) if inputs else None)
        assert answered == status, reply
        if status != 200:
            Draft202012Validator(resolved(schema_of(operation["responses"]["default"]))).validate(reply)
            return reply
        if method == "POST":
            Draft202012Validator(closed(schema_of(operation["requestBody"]))).validate(inputs)
        Draft202012Validator(closed(schema_of(operation["responses"]["200"]))).validate(reply)
        self.succeeded.add((method, template))
        return reply


def test_it_has_every_route_and_input_of_the_route_table_and_no_other():
    documented = {(method, re.sub(r"\{\w+\}", "{}", path)): documented_inputs(operation)
                  for (method, path), operation in OPERATIONS.items()}
    assert documented == route_table()


def test_it_is_well_formed():
    for (_, path), operation in OPERATIONS.items():
        parameters = [resolved(each)["name"] for each in operation.get("parameters", [])]
        assert parameters == re.findall(r"\{(\w+)\}", path)
        if "101" not in operation["responses"]:
            Draft202012Validator.check_schema(closed(schema_of(operation["responses"]["200"])))
    assert len({operation["operationId"] for operation in OPERATIONS.values()}) == len(OPERATIONS)


def test_it_is_served_and_says_which_calls_tcp_refuses(gate):
    gate.launch(admin_listen=ANY_PORT)
    admin = Admin(gate, new_token(gate))
    assert admin.get("/openapi.json").json() == DOCUMENT
    for (method, path), operation in OPERATIONS.items():
        body = '{"no such input": ""}' if method == "POST" else None  # So that nothing is changed.
        response = admin.request(method, re.sub(r"\{\w+\}", "nothing", path), body=body)
        assert (response.status != 403) == operation.get("x-tcp", True), path


def use_approvals(api, gate, agent):
    agent.call()
    letter = mail.message("To: sales@acme.example", "Bcc: archive@acme.example")
    agent.post("https://api.test/mail", {**agent.auth(), "Content-Type": "message/rfc822"}, letter)
    lax = gate.sandbox("lax", "--profile", "lax")
    lax.post("https://api.test/binary", lax.auth(), b"\xff\x00")
    first, second = api("GET /v1/pending")["pending"]
    assert first["mail"] and first["trifecta"]

    edit = api("GET /v1/pending/{id}", first["id"])["editable"] + "Goodbye.\n"
    api("POST /v1/pending/{id}/body", first["id"])
    api("POST /v1/pending/{id}/approve", first["id"], body=base64.b64encode(edit.encode()).decode())
    wait_for(lambda: api("GET /v1/pending/{id}", first["id"])["response"], "the origin's answer")
    api("POST /v1/pending/{id}/approve", first["id"], status=409)

    api("GET /v1/pending/{id}", second["id"])
    grant = api("POST /v1/pending/{id}/approve", second["id"], uses="2", **{"for": "1h"})["grant"]
    assert api("GET /v1/grants")["grants"]
    api("POST /v1/sandboxes/{name}/explain", "lax", method="POST", url="https://api.test/")
    api("POST /v1/grants/{id}/revoke", grant["id"])
    third = lax.post("https://api.test/", lax.auth(), b"text").json()["request_id"]
    api("POST /v1/pending/{id}/reject", third, reason="Not now")
    assert api("GET /v1/pending")["recent"]


def use_sandboxes(api):
    api("POST /v1/sandboxes", name="other", owner="ann", ttl="1h", ceiling="draft", **{"from": "10.1.0.0/24"})
    api("POST /v1/sandboxes/{name}/env", "other", proxy_host="proxy.test:8080")
    api("POST /v1/sandboxes/{name}/renew", "other", ttl="2h")
    api("POST /v1/sandboxes/{name}/budget", "other", amount="2m tokens/d")
    assert api("GET /v1/sandboxes/{name}/budget", "other")["budgets"]
    api("GET /v1/usage")
    api("POST /v1/sandboxes/{name}/explain", "other", method="GET", url="https://denied.test/")
    wait_for(lambda: api("POST /v1/sandboxes/{name}/har", "agent")["entries"], "a recording")
    api("POST /v1/sandboxes/{name}/revoke", "other")
    api("POST /v1/owners/{name}/revoke", "ann", bar=True)
    assert api("GET /v1/bars")["bars"]
    api("POST /v1/bars/{name}/lift", "ann")
    api("POST /v1/sandboxes/{name}/env", "nobody", status=404)
    api("GET /v1/sandboxes")


def use_secrets(api, gate):
    key = gate.new_key()
    api("POST /v1/secrets/{name}/rotate", "api", value=key, cut=True)
    api("POST /v1/secrets/find", value=key)
    api("POST /v1/identify", value=key)
    api("POST /v1/identify", value="nothing")
    api("POST /v1/secrets/{name}/revoke", "api")
    api("POST /v1/secrets", name="api", value=gate.new_key(), expires="1d")
    api("POST /v1/secrets/import", keys=[{"name": "api", "value": key}])
    api("GET /v1/secrets")


def use_logins(api, provider):
    api("GET /v1/credentials/{name}", "oauth")
    api("POST /v1/credentials/{name}", "oauth", owner="ann")
    login = api("POST /v1/secrets/{name}/login", "oauth", value=provider.client.secret)["login"]

    def poll():
        return api("POST /v1/secrets/{name}/login/poll", "oauth", login=login)

    provider.decisions[wait_for(lambda: poll().get("user_code"), "a code")] = ("user", True)
    wait_for(lambda: poll()["state"] == "done", "the login")
    assert api("POST /v1/identify", value=provider.tokens[-1].access, revoke=True)["provider"] == "pending"


def use_remote_runs(api, gate):
    admin = Admin(gate, new_token(gate, "runner"))

    def send(method, path, body):
        response = admin.request(method, path, body=body)
        return response.status, response.json()

    api.send = send
    login = api("POST /v1/runs", name="far", ttl="1h")["login"]
    connection = admin.connect()
    connection.send_request("POST", "/v1/link/connect", admin.headers(), json.dumps({"login": login}))
    assert " 101 " in connection.read_line()
    api.succeeded.add(("POST", "/v1/link/connect"))
    for route in "POST /v1/runs/renew", "POST /v1/link/status", "POST /v1/link/end":
        api(route, login=login)
    del api.send


def use_access(api):
    api("POST /v1/identify", value=api("POST /v1/tokens", name="ops", ttl="1h")["token"])
    api("POST /v1/tokens/{name}/revoke", "ops")
    api("GET /v1/tokens")
    api("POST /v1/login", code=api("POST /v1/console")["url"].partition("#login=")[2])
    api("GET /v1/whoami")
    api("POST /v1/logout")


def use_server(api):
    api("POST /v1/pause", all=True)
    assert api("POST /v1/resume", sandbox="agent")["warning"]
    api("POST /v1/pause", status=400)
    api("POST /v1/reload")
    api("POST /v1/ca/rotate", overlap="1d")
    api("POST /v1/master-key/rotate")
    api("POST /v1/fetch", method="GET", url="https://other.test/")
    wait_for(lambda: api("POST /v1/fetch")["done"], "the fetch")
    api("GET /v1/status")
    api("POST /v1/traffic", after="1")
    api("POST /v1/traffic/search", q="api", credential="api", key_version="1")
    api("GET /v1/pulse")


@pytest.mark.either_store
def test_real_replies_fit_their_schemas(gate, origin):
    agent, provider = gate.launch(POLICY, admin_listen=ANY_PORT), Provider(gate, origin)
    gate.reload(POLICY + OAUTH)
    api = CheckedApi(gate)
    use_approvals(api, gate, agent)
    use_sandboxes(api)
    use_secrets(api, gate)
    use_logins(api, provider)
    use_remote_runs(api, gate)
    use_access(api)
    use_server(api)
    # The calls of `keygate run` are not HTTP, and have a channel of their own.
    assert api.succeeded == {route for route in OPERATIONS if not route[1].startswith("/v1/run/")}
