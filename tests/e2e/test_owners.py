"""Many users under one policy."""

import json

import pytest

from harness import API, Agent, api_with, bearer
from harness.admin import ANY_PORT, Admin, new_token
from harness.approvals import queue, state
from harness.oauth import CREDENTIAL, Provider

PER_OWNER = api_with("per_owner = yes", "path = /repos/{repo}/**, /events")
PLAIN = api_with("per_owner = yes")


def enrol(gate, owner, *flags):
    """Returns the owner's key, and a sandbox."""
    return gate.add_secret("api", "--owner", owner), gate.sandbox(f"{owner}-1", "--owner", owner, *flags)


@pytest.mark.either_store
def test_an_orchestrator_gives_100_owners_a_key_and_a_repository_each(gate, origin, thorough):
    gate.write_policy(PER_OWNER, admin_listen=ANY_PORT)
    gate.serve()
    orchestrator = Admin(gate, new_token(gate, "orchestrator", "--role", "issuer", "--profile", "default"))
    keys, agents = {f"user{number}": gate.new_key() for number in range(100)}, {}
    for owner, key in keys.items():
        assert orchestrator.post("/v1/secrets", name="api", owner=owner, value=key).status == 200
        made = orchestrator.post("/v1/sandboxes", name=owner, owner=owner, set=[f"repo={owner}/app"])
        agents[owner] = Agent(gate, owner, made.json()["variables"])

    for owner, agent in agents.items():
        connection = agent.tunnel()
        # All 10,000 pairs take half a minute.
        for other in agents if thorough else {owner, "user0", "user1", "user10", "user99"}:
            answer = connection.request("GET", f"/repos/{other}/app/issues", agent.auth())
            assert answer.refusal == (None if other == owner else (403, "no_rule"))
        neighbour = agents["user1" if owner == "user0" else "user0"]
        assert connection.request("GET", f"/repos/{owner}/app/issues", neighbour.auth()).status == 403
        connection.close()
    assert [(each.path, each.headers["Authorization"]) for each in origin.requests] == [
        (f"/repos/{owner}/app/issues", f"Bearer {key}") for owner, key in keys.items()]
    assert not gate.audit.lines(action="policy.reload")
    assert gate.audit.last(action="secret.add", owner="user99")["actor"] == "token:orchestrator"
    assert gate.audit.last(event="request", decision="allow")["owner"] == "user99"


def test_a_sandbox_uses_its_owners_key_and_no_other(gate, origin):
    gate.launch(API)
    shared = gate.keys["api"]
    gate.reload(PLAIN)
    key, ann = enrol(gate, "ann")
    bob, nobody = gate.sandbox("bob", "--owner", "bob"), gate.cli("sandbox", "create", "nobody")
    assert "API" not in bob.env and "has no --owner" in nobody.stderr
    assert gate.explain("GET", "https://api.test/", "--sandbox", "bob")["code"] == "credential_missing"
    assert ann.call().status == 200 and origin.saw(key) and not origin.saw(shared)
    assert [(each["owner"], each["sandboxes"]) for each in gate.json("secret", "list")] == [
        (None, []), ("ann", ["ann-1"])]
    assert "api of ann" in gate.cli("secret", "list").stdout


def test_a_key_has_an_owner_just_where_the_policy_says(any_gate):
    gate = any_gate
    assert "does not have" in gate.cli("secret", "add", "api", "--owner", "ann", stdin="k", status=1).stderr
    gate.reload(PLAIN)
    assert "need an --owner" in gate.cli("secret", "add", "api", stdin="k", status=1).stderr
    assert "owner must be" in gate.cli("secret", "add", "api", "--owner", "a/b", stdin="k", status=2).stderr
    gate.add_secret("api", "--owner", "ann")
    assert "pause --credential api" in gate.cli("secret", "revoke", "api", status=1).stderr
    again = gate.cli("secret", "add", "api", "--owner", "ann", stdin="k", status=1)
    assert "secret rotate api --owner ann" in again.stderr


@pytest.mark.either_store
def test_revoking_an_owner_ends_all_that_is_theirs_and_nothing_else(gate, origin):
    gate.write_policy(PLAIN + "[profile default]\nrules = api\nsubmit = queue")
    gate.serve()
    (key, ann), (_, bob) = enrol(gate, "ann"), enrol(gate, "bob")
    origin.feed()
    anns, draft = ann.listen(), queue(ann)
    bob.listen()
    reply = gate.json("revoke", "--owner", "ann")
    assert (reply["secrets"], reply["sandboxes"], reply["streams_cut"]) == (["api"], 1, 1)
    assert anns.ends_with_error() and state(gate, draft) == "withdrawn"
    gate.crash_and_restart()
    assert (ann.call().refusal, bob.call().status) == ((403, "sandbox_revoked"), 200)
    assert gate.json("identify", stdin=key).items() >= {"owner": "ann", "state": "revoked"}.items()
    assert "has the owner 'anne'" in gate.cli("revoke", "--owner", "anne", status=1).stderr
    logged = gate.cli("log", "--owner", "ann").stdout
    assert "ann-1" in logged and "bob" not in logged
    assert "secret revoke" in gate.cli("revoke", status=2).stderr


def test_one_owners_key_is_rotated_and_revoked_alone(gate, origin):
    gate.write_policy(PLAIN)
    gate.serve()
    (_, ann), (bobs, bob) = enrol(gate, "ann"), enrol(gate, "bob")
    gate.rotate_secret("api", "--owner", "ann")
    assert ann.call().status == 200 and origin.last.holds(gate.keys["api"])
    assert gate.json("identify", "--revoke", stdin=gate.keys["api"])["owner"] == "ann"
    assert ann.call().refusal == (403, "credential_revoked")
    assert bob.call().status == 200 and origin.last.holds(bobs)


def test_an_echo_of_an_owners_key_is_masked(gate, origin):
    gate.write_policy(PLAIN)
    gate.serve()
    key, ann = enrol(gate, "ann")
    origin.on("/", lambda request: request.reply(f"<{key}>"))
    assert key not in ann.call().body.decode() and origin.saw(key)


def test_each_owner_has_tokens_of_their_own(gate, origin):
    provider = Provider(gate, origin)
    gate.write_policy(api_with(CREDENTIAL + "per_owner = yes\nrevoke_url = https://auth.test/revoke"))
    gate.serve()
    for owner in "ann", "bob":
        gate.cli("secret", "add", "api", "--owner", owner, stdin=provider.secret())
    ann, bob = (gate.sandbox(owner, "--owner", owner) for owner in ["ann", "bob"])
    assert [ann.call().status, bob.call().status] == [200, 200]
    anns, bobs = provider.tokens[-2:]
    gate.stop()
    gate.cli("revoke", "--owner", "ann")
    assert anns.is_revoked and not bobs.is_revoked


def test_values_are_checked_kept_and_shown_to_their_sandbox(gate):
    gate.write_policy(PER_OWNER)
    gate.serve()
    _, ann = enrol(gate, "ann", "--set", "repo=ann/app")
    for flags, status, said in [([], 2, "needs --set repo"), (["--set", "repo=*"], 2, "--set"),
                                (["--set", "repo=a", "--set", "rpo=b"], 2, "nearest is 'repo'"),
                                (["--set", "repo=bob/app"], 1, "exists with another")]:
        assert said in gate.cli("sandbox", "create", "ann-1", "--owner", "ann", *flags, status=status).stderr
    gate.restart()
    assert gate.listed("sandbox", "ann-1")["set"] == ["repo=ann/app"]
    assert "/repos/ann/app/**" in json.dumps(ann.get("http://keygate.internal/").json())
    assert ann.call(path="/repos/ann/app").status == 200
    gate.reload(api_with("per_owner = yes", "path = /repos/{repo}/{branch}"), "--force")
    assert ann.call(path="/repos/ann/app/main").refusal == (403, "denied")


def test_a_draft_is_judged_by_its_sandboxs_values(gate, origin):
    gate.write_policy(api_with("per_owner = yes", "path = /{repo}\naction = queue"))
    gate.serve()
    key, ann = enrol(gate, "ann", "--set", "repo=app")
    gate.cli("approve", queue(ann, path="/app"))
    assert origin.last.headers["Authorization"] == bearer(key)["Authorization"]


def test_a_run_has_an_owner_and_values(laptop, origin):
    laptop.write_policy(PER_OWNER)
    key = laptop.add_secret("api", "--owner", "ann")
    script = 'curl -sf -H "Authorization: Bearer $API" https://api.test/repos/ann/app'
    laptop.run("--owner", "ann", "--set", "repo=ann/app", "--", "sh", "-c", script)
    assert origin.last.holds(key)


def test_revoking_an_owner_names_every_key_that_may_still_be_valid(gate):
    names = [f"key{number}" for number in range(7)]
    gate.write_policy("".join(f"[credential {name}]\nhost = api.test\nper_owner = yes\n" for name in names))
    for name in names:
        gate.add_secret(name, "--owner", "ann")
    assert ", ".join(names) in gate.cli("revoke", "--owner", "ann").stdout
