"""The role `developer`, which reaches only one owner's sandboxes, keys and requests."""

import base64

import pytest

from harness import api_with
from harness.admin import ANY_PORT, Admin, new_token
from harness.approvals import queue, state
from harness.company import developer_token

POLICY = api_with("per_owner = yes", "action = queue") + """
    [credential shared]
    host = other.test

    [rule repo]
    host = other.test
    path = /{team}/{repo}

    [profile default]
    rules = api

    [profile coding]
    rules = api, repo

    [profile mighty]
    rules = api
"""


def developer(gate, owner, *flags):
    return Admin(gate, new_token(gate, owner, "--role", "developer", "--owner", owner, "--profile", "default",
                                 "--profile", "coding", "--set", "team=red", *flags))


@pytest.fixture
def ann(gate):
    gate.write_policy(POLICY, admin_listen=ANY_PORT)
    gate.serve()
    return developer(gate, "ann")


@pytest.mark.either_store
def test_a_sandbox_gets_the_owner_and_the_fixed_values(gate, ann):
    made = ann.post("/v1/sandboxes", name="job", profile="coding", set=["repo=site"]).json()
    assert (made["name"], made["owner"], made["set"]) == ("job.ann", "ann", ["repo=site", "team=red"])
    assert ann.post("/v1/sandboxes", name="plain").json()["set"] == []
    for more in [{"owner": "bob"}, {"profile": "mighty"}, {"ttl": "25h"}, {"from": "10.0.0.0/8", "ttl": "1h"},
                 {"profile": "coding", "set": ["repo=site", "team=blue"]}]:
        assert ann.post("/v1/sandboxes", name="other", **more).status == 403, more
    assert ann.post("/v1/sandboxes/job/renew", ttl="25h").status == 403
    assert ann.post("/v1/sandboxes/job.ann/renew", ttl="24h").status == 200

    gate.sandbox("boss", "--profile", "mighty", "--owner", "ann")
    gate.sandbox("blue", "--profile", "coding", "--owner", "ann", "--set", "team=blue", "--set", "repo=x")
    for name in "boss", "blue":
        assert ann.post(f"/v1/sandboxes/{name}/env").status == 403
        assert ann.post(f"/v1/sandboxes/{name}/renew", ttl="1h").status == 403
        assert ann.post(f"/v1/sandboxes/{name}/revoke").status == 200


def test_names_are_each_developers_own(gate, ann):
    bob = developer(gate, "bob")
    gate.sandbox("central")
    assert bob.post("/v1/sandboxes", name="job").status == 200
    for name in "job.bob", "central", "absent":
        for verb in "env", "revoke":
            answer = ann.post(f"/v1/sandboxes/{name}/{verb}")
            assert answer.status == 404 and "there is no sandbox" in answer.json()["error"]
    assert ann.get("/v1/sandboxes").json()["sandboxes"] == []
    assert ann.get("/v1/status").json()["sandboxes"] == 0

    for name in "job", "job.bob", "next.bob", "central", "x" * 64:
        made = ann.post("/v1/sandboxes", name=name).json()["name"]
        assert made.endswith(".ann") or ".." in made
        for spelling in name, made:
            assert ann.post("/v1/sandboxes", name=spelling).json()["name"] == made
            assert ann.post(f"/v1/sandboxes/{spelling}/env").json()["name"] == made
    assert bob.post("/v1/sandboxes", name="next").json()["name"] == "next.bob"


def test_only_their_own_keys(gate, ann):
    gate.add_secret("shared")
    gate.add_secret("api", "--owner", "bob")
    for path, inputs in [("secrets", {"name": "shared", "value": "k"}),
                         ("secrets", {"name": "new", "value": "k"}),
                         ("secrets/shared/revoke", {}), ("secrets/api/revoke", {"owner": "bob"}),
                         ("secrets/api/rotate", {"owner": "bob", "value": "k"}), ("credentials/shared", {})]:
        assert ann.post(f"/v1/{path}", **inputs).status == 403, path
    assert ann.post("/v1/secrets", name="api", value="a-key-of-anns-own").json()["owner"] == "ann"
    assert [each["owner"] for each in ann.get("/v1/secrets").json()["secrets"]] == ["ann"]
    assert ann.post("/v1/secrets/api/revoke").json()["owner"] == "ann"
    assert ann.post("/v1/secrets", name="api", value="k" * 2**21).status == 413


@pytest.mark.parametrize("host", ["api.test", "api.test:8443", "*.test"])
def test_they_choose_no_key_that_is_masked_beside_a_shared_one(gate, ann, host):
    assert ann.post("/v1/secrets", name="api", value=gate.new_key()).status == 200
    policy = POLICY.replace("path = /{team}/{repo}", "credential = shared")
    gate.reload(policy.replace("host = other.test", f"host = {host}"))
    for path, inputs in ("secrets/api/rotate", {}), ("secrets", {"name": "api"}):
        answer = ann.post(f"/v1/{path}", value='f","next', **inputs)
        assert answer.status == 403 and "shared credential 'shared'" in answer.json()["error"]
    gate.cli("secret", "rotate", "api", "--owner", "ann", stdin=gate.new_key())

    narrow = Admin(gate, developer_token(gate, "bob"))
    assert narrow.post("/v1/secrets", name="api", value=gate.new_key()).status == 200


def test_approving_their_own_requests_is_a_choice(gate, origin, ann):
    bob = developer(gate, "bob", "--self-approve")
    items = {}
    for owner in "ann", "bob":
        gate.add_secret("api", "--owner", owner)
        items[owner] = queue(gate.sandbox(owner, "--owner", owner))
    assert [item["id"] for item in ann.get("/v1/pending").json()["pending"]] == [items["ann"]]
    assert ann.post(f"/v1/pending/{items['ann']}/approve").status == 403
    assert ann.post(f"/v1/pending/{items['bob']}/reject").status == 404
    assert bob.post(f"/v1/pending/{items['ann']}/approve").status == 404
    assert state(gate, items["ann"]) == "waiting"
    assert ann.post(f"/v1/pending/{items['ann']}/reject").status == 200
    assert bob.post(f"/v1/pending/{items['bob']}/approve").status == 200


def test_text_that_is_stored_as_a_key_hides_nothing_from_an_approver(gate, origin, ann):
    address = "someone@elsewhere.test"
    assert ann.post("/v1/secrets", name="api", value=address).status == 200
    gate.add_secret("api", "--owner", "bob")
    items = [queue(gate.sandbox("bobs", "--owner", "bob"), f'{{"to": "{address}"}}')]
    assert ann.post("/v1/secrets/api/rotate", value=gate.new_key()).status == 200
    items.append(queue(gate.sandbox("anns", "--owner", "ann"), f'{{"to": "{address}"}}'))
    for item in items:
        shown = gate.cli("pending", "show", item).stdout
        assert address in shown and "real key" not in shown
    assert address.encode() in base64.b64decode(ann.post(f"/v1/pending/{items[1]}/body").json()["body"])


@pytest.mark.either_store
def test_text_that_is_stored_as_a_key_does_not_mislead_identify(gate, ann):
    gate.add_secret("shared")
    shared, bobs, token = gate.keys["shared"], gate.new_key(), new_token(gate, "leaked", "--role", "viewer")
    gate.cli("secret", "add", "api", "--owner", "bob", stdin=bobs)
    assert ann.post("/v1/secrets", name="api", value="Authorization:").status == 200
    for decoy in "Bearer", shared:
        assert ann.post("/v1/secrets/api/rotate", value=decoy).status == 200
    for leaked, name, owner in (shared, "shared", None), (bobs, "api", "bob"), (token, "leaked", None):
        found = gate.json("identify", stdin=f"Authorization: Bearer {leaked}")
        assert (found["name"], found["owner"]) == (name, owner)


def test_ending_a_paused_sandbox_does_not_end_its_pause(gate, ann):
    assert ann.post("/v1/sandboxes", name="job").status == 200
    assert "--bar" in gate.cli("pause", "job.ann").stderr
    assert ann.post("/v1/sandboxes", name="job").json()["state"] == "paused"
    assert ann.post("/v1/sandboxes/job/revoke").status == 200
    for path in "/v1/sandboxes", "/v1/runs":
        assert "is paused" in ann.post(path, name="job").json()["error"]
    gate.cli("resume", "job.ann")
    assert ann.post("/v1/sandboxes", name="job").json()["state"] == "active"
