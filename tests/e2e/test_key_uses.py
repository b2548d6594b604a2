"""`identify` says which sandboxes used a key, and for what."""

import pytest

from harness import API, api_with, wait_for
from harness.admin import ANY_PORT, new_token


def uses(gate, key):
    return [(row["sandbox"], row["method"], row["last_path"], row["count"], row["certain"])
            for row in gate.json("identify", stdin=key)["uses"]]


@pytest.mark.either_store
def test_the_uses_of_each_version_of_a_key_are_told_apart(gate):
    first = gate.add_secret()
    gate.serve()
    agent, other = gate.sandbox(), gate.sandbox("other")
    agent.call(path="/1"), agent.call(path="/2")
    assert other.get("https://denied.test/", other.auth()).status == 403
    gate.rotate_secret()
    second = gate.keys["api"]
    assert uses(gate, second) == []
    other.call(path="/3")
    assert uses(gate, first) == [("agent", "GET", "/2", 2, True)]
    assert uses(gate, second) == [("other", "GET", "/3", 1, True)]

    gate.cli("secret", "rotate", "api", stdin=first)
    other.call(path="/4")
    gate.cli("secret", "revoke", "api")
    gate.stop()
    assert uses(gate, first) == [("agent", "GET", "/2", 2, True), ("other", "GET", "/4", 1, True)]
    line = gate.audit.last(path="/4")
    assert (line["key_versions"], line["sandbox_id"]) == ([3], gate.listed("sandbox", "other")["id"])
    said = gate.cli("identify", stdin=second).stdout
    assert "GET api.test/3" in said and "agent" not in said


def test_the_policy_s_digest_changes_with_what_it_says(gate):
    agent, digests = gate.launch(API), []
    for policy in (API, API + "\n# A remark\n", API + "\n[rule more]\nhost = more.test\n"):
        gate.reload(policy)
        agent.call()
        digests.append(gate.audit.last(event="request")["policy"])
    assert digests[0] == digests[1] != digests[2] and len(digests[0]) == 12


def test_lines_of_an_older_keygate_count_as_uncertain(gate):
    key = gate.add_secret()
    gate.serve()
    gate.sandbox().call(path="/old")
    gate.stop()
    gate.tampered = True
    gate.audit.path.write_text(gate.audit.path.read_text().replace(',"key_versions":[1]', ""))
    assert uses(gate, key) == [("agent", "GET", "/old", 1, False)]
    assert "1?" in gate.cli("identify", stdin=key).stdout


def test_from_another_machine_it_says_that_the_log_was_not_read(gate):
    gate.write_policy(API, admin_listen=ANY_PORT)
    key = gate.add_secret()
    gate.serve()
    (gate.folder / "token").write_text(new_token(gate))
    said = gate.cli("identify", "--server", gate.json("status")["console"], "--token-file",
                    gate.folder / "token", stdin=key)
    assert "real key of api" in said.stdout and "the log was not searched" in said.stderr


def test_a_key_that_comes_between_the_line_and_the_sending_is_logged_too(gate, origin):
    agent = gate.launch(API)
    origin.accepting.clear()
    connection = agent.tunnel()
    connection.send_request("GET", "/", agent.auth())
    wait_for(lambda: origin.connections == 1, "the dial")
    gate.rotate_secret()
    origin.accepting.set()
    assert connection.response().status == 200 and origin.saw(gate.keys["api"])
    assert gate.audit.response_to(path="/")["key_versions"] == [2]
    assert uses(gate, gate.keys["api"]) == [("agent", "GET", "", 1, True)]


def test_an_owners_key_is_not_taken_for_the_shared_one_of_the_same_version(gate):
    gate.launch(API)
    shared, bob = gate.keys["api"], gate.sandbox("bob-1", "--owner", "bob")
    assert bob.call(path="/shared").status == 200
    gate.reload(api_with("per_owner = yes"))
    own = gate.add_secret("api", "--owner", "bob")
    assert gate.sandbox("bob-2", "--owner", "bob").call(path="/own").status == 200
    assert uses(gate, shared) == [("bob-1", "GET", "/shared", 1, True)]
    assert uses(gate, own) == [("bob-2", "GET", "/own", 1, True)]
