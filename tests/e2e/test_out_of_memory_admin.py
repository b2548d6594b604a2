"""Each allocation fails in turn, while a person or a program administers keygate."""

import json

import pytest

from harness import API, wait_for
from harness.admin import Admin, LocalAdmin, new_login, open_admin
from harness.agent import Agent
from harness.approvals import QUEUE, queue
from harness.bodies import JSON
from harness.faults import NUMBERS, has_failed, or_none, sweeps
from harness.oidc import PEOPLE, person
from harness.rules import rule

pytestmark = sweeps


def test_a_queued_request_is_sent_only_when_approved_and_at_most_once(gate, faults, origin):
    agent, admin = faults.launch(gate, QUEUE)

    def send():
        return agent.tunnel().request("POST", f"/{next(NUMBERS)}", {**agent.auth(), **JSON}, '{"text": "hi"}')

    def waiting():
        return [item["id"] for item in admin.get("/v1/pending").json()["pending"]]

    for _ in faults.sweep(or_none(send), brief=3):
        for item in waiting():
            assert admin.post(f"/v1/pending/{item}/reject").status == 200
    assert not origin.requests

    send()
    items = waiting()
    approve = or_none(lambda: admin.post(f"/v1/pending/{items[-1]}/approve"))
    for _ in faults.sweep(approve, brief=7):
        send()
        items = waiting()
    assert origin.targets and len(set(origin.targets)) == len(origin.targets)
    assert {bytes(request.body) for request in origin.requests if request.complete} == {b'{"text": "hi"}'}


@pytest.mark.parametrize("way", ["tcp", "socket"])
def test_a_change_that_is_acknowledged_has_been_made(gate, faults, origin, way):
    agent, admin = faults.launch(gate)
    admin = admin if way == "tcp" else LocalAdmin(gate)

    def rotate():
        key = f"{gate.keys['api']}-{next(NUMBERS)}"
        return admin.post("/v1/secrets/api/rotate", value=key).status == 200 and key

    for key in faults.sweep(or_none(rotate), brief=3):
        assert agent.call().status == 200
        assert not key or origin.last.headers["Authorization"] == f"Bearer {key}"

    def states():
        return {each["name"]: each["state"] for each in admin.get("/v1/sandboxes").json()["sandboxes"]}

    def create():
        name = f"s{next(NUMBERS)}"
        return admin.post("/v1/sandboxes", name=name).status == 200 and name

    for name in faults.sweep(or_none(create), brief=3):
        assert not name or states()[name] == "active"

    names, revoked = [create()], []
    for response in faults.sweep(or_none(lambda: admin.post(f"/v1/sandboxes/{names[-1]}/revoke")), brief=3):
        if response and response.status == 200:
            assert states()[names[-1]] == "revoked"
            revoked.append(names[-1])
        names.append(create())
    before = states()
    gate.restart()
    stored = {each["name"]: each["state"] for each in gate.json("sandbox", "list")}
    assert stored.keys() == before.keys()
    assert {stored[name] for name in revoked} == {"revoked"}


RICH = """
    [service github]
    preset = github
    repo = acme/app
""" + rule("no", "action = deny", "path = /a/*", "json = /to in bad, worse") + API + """
    [profile default]
    rules = no, api, github.read
"""


def test_a_policy_is_loaded_whole_or_not_at_all(gate, faults, origin):
    agent, admin = faults.launch(gate, API)
    gate.reload(RICH)
    for _ in faults.sweep(or_none(lambda: admin.post("/v1/reload")), brief=61):
        connection = agent.tunnel()
        assert connection.request("POST", "/a/b", JSON, '{"to": "worse"}').status == 403, faults.number
        assert connection.get("/", agent.auth()).status == 200, faults.number
        connection.close()


def test_an_admin_token_works_until_its_revocation_is_acknowledged(gate, faults):
    def create():
        name = f"t{next(NUMBERS)}"
        response = local.post("/v1/tokens", name=name, role="viewer")
        return response.status == 200 and (name, Admin(gate, response.json()["token"], admin.address))

    admin, local = faults.serve(gate), LocalAdmin(gate)
    for made in faults.sweep(or_none(create), brief=5):
        assert not made or [made[1].get("/v1/status").status, made[1].post("/v1/reload").status] == [200, 403]

    tokens = [create()]
    for response in faults.sweep(or_none(lambda: admin.post(f"/v1/tokens/{tokens[-1][0]}/revoke")), brief=5):
        if response and response.status == 200:
            assert tokens[-1][1].get("/v1/status").status == 401, faults.number
            tokens.append(create())

    codes = [new_login(gate)]
    for response in faults.sweep(or_none(lambda: admin.post("/v1/login", code=codes[-1])), brief=5):
        if response and response.status == 200:
            assert admin.post("/v1/login", code=codes[-1]).status != 200, faults.number
        codes.append(new_login(gate))


def test_an_issuers_token_gets_no_more_than_its_claims_say_and_a_bar_holds(gate, faults, provider):
    def whoami(claims):
        return Admin(gate, provider.token(**claims), admin.address).get("/v1/whoami")

    def bar():
        owners.append(f"user{next(NUMBERS)}")
        return admin.post(f"/v1/owners/{owners[-1]}/revoke", bar=True)

    admin, owners = faults.serve(gate, API + provider.section() + PEOPLE), []
    assert whoami(person("ann", "eng")).status == 200
    for response in faults.sweep(or_none(lambda: whoami(person("ann", "eng"))), brief=7):
        if response and response.status == 200:
            assert response.json().items() >= {"role": "developer", "owner": "ann"}.items(), faults.number
    for outsider in person("eve"), person("ann", "eng", domain="elsewhere.example"):
        for response in faults.sweep(or_none(lambda: whoami(outsider)), brief=7):
            assert not response or response.status != 200, faults.number
    for response in faults.sweep(or_none(bar), brief=7):
        if response and response.status == 200:
            assert "barred" in whoami(person(owners[-1], "eng")).json()["error"], faults.number
    assert response.status == 200


def test_a_grant_covers_no_more_than_was_approved(gate, faults, origin):
    def approve():
        return admin.post(f"/v1/pending/{items[-1]}/approve", uses="1")

    def queue_anew():
        agents.append(gate.sandbox(f"s{next(NUMBERS)}"))
        items.append(queue(agents[-1]))

    agent, admin = faults.launch(gate, QUEUE)
    agents, items = [agent], [queue(agent)]
    for _ in faults.sweep(or_none(approve), brief=17):
        first = agents[-1].call()
        assert agents[-1].call().refusal == (403, "queued"), faults.number
        queue_anew()
    assert first.status == 200  # The last approval met no fault.


def test_a_notification_is_whole_or_not_sent(gate, faults, origins):
    def notified(path):
        return any(path.encode() + b'"' in request.body for request in hook.requests)

    def attempt():
        response = agent.post(f"https://api.test/{next(NUMBERS)}", agent.auth())
        admin.get("/v1/pulse")  # by when the control thread has written it
        return response

    hook = origins()
    gate.hosts["hooks.test"] = hook.address
    (gate.folder / "webhook").write_text("https://hooks.test/made-up\n")
    agent, admin = faults.launch(gate, QUEUE, notify="file:../webhook")
    for _ in faults.sweep(or_none(attempt), brief=17):
        for item in admin.get("/v1/pending").json()["pending"]:
            admin.post(f"/v1/pending/{item['id']}/reject")
        agent = gate.sandbox(f"s{next(NUMBERS)}")  # Each may cause only so many a minute.
    queue(agent, path="/last")
    wait_for(lambda: notified("/last"), "a notification")
    for request in hook.requests:
        assert not request.complete or json.loads(request.body).keys() == {"text", "blocks", "keygate"}


@pytest.mark.parametrize("command", [
    "check", "explain GET https://api.test/", "explain CONNECT other.test:443",
    "sandbox env agent", "sandbox list --json", "secret list --json",
    "log verify", "log", "learn", "har agent", "pause agent"])
def test_a_command_says_the_right_thing_or_fails(gate, faults, command):
    agent = gate.launch(API + rule("through", "action = tunnel", host="other.test"))
    assert agent.call().status == 200 and agent.get("https://denied.test/").status == 403
    gate.stop()
    status = int("CONNECT" in command)  # `explain` exits 0 only for `allow`.
    gate.cli(*command.split(), status=status)
    right = gate.cli(*command.split(), status=status).stdout
    gate.program = faults.program
    gate.env.update(faults.env)
    for done in faults.sweep(lambda: gate.cli(*command.split(), status=None), brief=59):
        assert has_failed(done) or (done.returncode, done.stdout) == (status, right), faults.number


def test_a_remote_command_says_the_right_thing_or_fails(gate, faults, authority):
    def listing():
        return gate.cli("sandbox", "list", "--json", "--server", f"https://{admin.host}", status=None)

    pair = authority.mint(["127.0.0.1"], days_left=30)
    admin = open_admin(gate, admin_cert=pair, admin_key=pair)
    gate.sandbox()
    right = gate.cli("sandbox", "list", "--json").stdout
    gate.program = faults.program
    gate.env.update(faults.env, KEYGATE_TOKEN=admin.token, KEYGATE_SERVER_CA=str(authority.root_file))
    for done in faults.sweep(listing, brief=11):
        assert has_failed(done) or (done.returncode, done.stdout) == (0, right), faults.number
    assert done.stdout == right


def test_a_sandbox_is_made_with_its_values_or_not_at_all(gate, faults):
    def create():
        name = f"s{next(NUMBERS)}"
        return gate.cli("sandbox", "create", name, "--set", "team=red", status=None).returncode == 0 and name

    faults.serve(gate, rule("no", "action = deny", "path = /{team}") + API)
    gate.add_secret()
    for name in faults.sweep(create, brief=17):
        if name:
            shown = gate.cli("sandbox", "env", name, "--format", "json")
            agent = Agent(gate, name, json.loads(shown.stdout))
            assert [agent.call(path="/red").status, agent.call(path="/blue").status] == [403, 200]
    assert name


def test_json_is_parsed_safely_wherever_a_string_ends(gate, faults):
    """jansson's buffer grows at each power of two, perhaps for a closing quote."""
    admin = faults.serve(gate)
    for length in range(12, 18):
        ask = or_none(lambda: admin.post("/v1/identify", value="a" * length))
        for response in faults.sweep(ask):
            assert response is None or response.status in (200, 500, 503), faults.number
