"""What each role of an admin token may do."""

import json
import re
from pathlib import Path

import pytest

from harness import api_with
from harness.admin import ANY_PORT, Admin, new_token
from harness.approvals import queue, state

DOCUMENT = json.loads((Path(__file__).parents[2] / "proxy/admin/console/openapi.json").read_text())
POLICY = api_with("per_owner = yes", "action = queue") + """
    [credential shared]
    host = other.test

    [profile default]
    rules = api

    [profile mighty]
    rules = api
"""
FLAGS = {"viewer": [], "approver": [], "issuer": ["--profile", "default"],
         "developer": ["--owner", "ann", "--profile", "default"]}


def holder(gate, role, *flags):
    gate.write_policy(POLICY, admin_listen=ANY_PORT)
    gate.serve()
    return Admin(gate, new_token(gate, role, "--role", role, *flags))


@pytest.mark.parametrize("role", FLAGS)
def test_a_role_has_the_calls_that_the_document_gives_it(gate, role):
    admin = holder(gate, role, *FLAGS[role])
    for path, methods in DOCUMENT["paths"].items():
        for method, operation in methods.items():
            body = '{"no such input": ""}' if method == "post" else None  # So that nothing is changed.
            response = admin.request(method.upper(), re.sub(r"\{\w+\}", "nothing", path), body=body)
            assert (response.status != 403) == (role in operation["x-roles"]), path
    assert admin.get("/v1/whoami").json()["role"] == role
    assert (admin.get("/metrics").status == 200) == (role == "viewer")


def test_a_viewer_changes_nothing_and_gets_no_login():
    posts = {
        path
        for path, methods in DOCUMENT["paths"].items()
        if "viewer" in methods.get("post", {}).get("x-roles", [])
    }
    assert posts == {
        "/v1/credentials/{name}", "/v1/sandboxes/{name}/explain", "/v1/pending/{id}/body",
        "/v1/traffic", "/v1/traffic/search", "/v1/login", "/v1/logout",
        "/v1/link/connect", "/v1/link/status", "/v1/link/end"  # which go by a run's login, whatever the token
    }


@pytest.mark.either_store
def test_an_approver_is_held_to_one_owner(gate, origin):
    ann = holder(gate, "approver", "--owner", "ann")
    items = {}
    for owner in "ann", "bob":
        gate.add_secret("api", "--owner", owner)
        agent = gate.sandbox(owner, "--owner", owner)
        items[owner] = [queue(agent, path=f"/{owner}/{number}") for number in range(2)]
    grant = gate.json("approve", items["bob"][0], "--uses", "1")["grant"]["id"]

    listed = ann.get("/v1/pending").json()
    assert [item["id"] for item in listed["pending"]] == items["ann"] and listed["recent"] == []
    assert ann.get("/v1/status").json()["waiting"] == 2 and ann.get("/v1/grants").json()["grants"] == []
    for item in items["bob"]:
        assert ann.get(f"/v1/pending/{item}").status == 404
        assert {ann.post(f"/v1/pending/{item}/{verb}").status
                for verb in ["body", "approve", "reject"]} == {404}
    assert ann.post(f"/v1/grants/{grant}/revoke").status == 404
    assert state(gate, items["bob"][1]) == "waiting"

    assert ann.post(f"/v1/pending/{items['ann'][0]}/reject").json()["decided_by"] == "token:approver"
    assert [item["owner"] for item in ann.get("/v1/pending").json()["recent"]] == ["ann"]


def test_an_issuer_has_only_owners_secrets_and_its_profiles(gate):
    issuer = holder(gate, "issuer", "--profile", "default")
    gate.add_secret("shared")
    gate.sandbox("boss", "--profile", "mighty")
    for path, inputs in [
        ("secrets", {"name": "more", "value": "k"}), ("secrets/shared/rotate", {"value": "k"}),
        ("secrets/shared/revoke", {}), ("secrets/shared/login", {}),
        ("sandboxes", {"name": "new", "profile": "mighty"}), ("sandboxes/boss/env", {}),
        ("sandboxes", {"name": "new", "from": "10.0.0.0/8", "ttl": "1h"}),
        ("sandboxes/boss/renew", {"ttl": "1h"}), ("sandboxes/boss/revoke", {}),
    ]:
        assert issuer.post(f"/v1/{path}", **inputs).status == 403, path
    assert issuer.post("/v1/secrets", name="shared", owner="ann", value="k").status == 409
    gate.cli("sandbox", "revoke", "boss")
    assert issuer.post("/v1/sandboxes", name="boss").status == 403
    for noun in "secrets", "sandboxes":
        assert issuer.get(f"/v1/{noun}").json()[noun] == []

    assert issuer.post("/v1/sandboxes", name="mine", owner="ann").status == 200
    assert issuer.post("/v1/owners/ann/revoke").json()["sandboxes"] == 1
    assert gate.audit.last(action="owner.revoke")["actor"] == "token:issuer"


def test_a_role_and_its_scope_go_together(any_gate):
    for flags, said in [("--role root", "takes admin"), ("--role issuer", "go together"),
                        ("--profile p", "go together"), ("--role viewer --owner ann", "goes with"),
                        ("--role issuer --profile a,b", "must be")]:
        assert said in any_gate.cli("token", "create", "t", *flags.split(), status=2).stderr
    new_token(any_gate, "t", "--role", "issuer", "--profile", "default", "--profile", "more")
    assert any_gate.listed("token", "t")["profiles"] == ["default", "more"]
    assert "issuer for default, more" in any_gate.cli("token", "list").stdout
