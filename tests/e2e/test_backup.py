"""backup and restore, and stores of other versions."""

import json
import shutil

import pytest

from harness import API, TWO_APIS, Agent
from harness.admin import new_token
from harness.approvals import QUEUE, queue
from harness.fleet import through
from harness.stores import STORES, load_dump


def backup(gate, name="backup.db"):
    gate.cli("backup", gate.folder / name)
    return gate.folder / name


def listings(gate):
    return [gate.json(*words.split()) for words in ["secret list", "sandbox list", "token list", "pending"]]


@pytest.mark.either_store
@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_new_home_takes_over_from_a_backup(gate, homes, origin, postgres, into):
    agent = gate.launch(QUEUE)
    item = queue(agent)
    new_token(gate)
    gate.stop()
    path = backup(gate)
    assert path.stat().st_mode & 0o777 == 0o600
    assert not any(text.encode() in path.read_bytes() for text in [gate.keys["api"], "PRIVATE KEY", "hello"])

    heir = homes("heir").init(QUEUE, **{"store": postgres.new_database()} if into == "postgresql" else {})
    assert "give that with --master-key" in heir.cli("restore", path, status=1).stderr
    assert heir.json("restore", path, "--master-key", gate.home / "master.key")["sandboxes"] == 1
    assert listings(heir) == listings(gate)
    heir.serve()
    heir.cli("approve", item)
    assert origin.last.holds(gate.keys["api"])
    assert through(heir, agent).call().refusal == (403, "queued")  # It trusts only the old home's CA.


def test_a_home_moves_from_sqlite_to_postgresql(gate, postgres):
    agent = gate.launch()
    assert agent.call().status == 200
    gate.stop()
    path = backup(gate)
    gate.write_policy(API, store=postgres.new_database())
    assert "store.db is no longer used" in gate.cli("restore", path).stderr
    (gate.home / "store.db").unlink()
    gate.serve()
    assert agent.call().status == 200 and gate.json("status")["store"] == "postgresql"
    gate.cli("log", "verify")


@pytest.mark.either_store
def test_restoring_never_brings_back_what_was_revoked(gate, origin):
    kept = gate.launch(TWO_APIS)
    ended, stripped = gate.sandbox("ended"), gate.sandbox("stripped")
    new_token(gate)
    gate.cli("pause", "--all")
    path, old_key = backup(gate), gate.keys["api"]
    for command in ["resume --all", "secret revoke api", "sandbox revoke ended", "token revoke ops",
                    "sandbox revoke stripped --credential other"]:
        gate.cli(*command.split())
    gate.rotate_secret("other")
    assert "stop it first" in gate.cli("restore", path, status=1).stderr
    gate.stop()
    before = listings(gate)
    gate.cli("restore", path)
    assert listings(gate) == before
    gate.serve()
    assert kept.call().refusal == stripped.call("other").refusal == (403, "credential_revoked")
    assert ended.call("other").refusal == (403, "sandbox_revoked")
    assert kept.call("other").status == 200 and origin.last.holds(gate.keys["other"])
    assert not origin.saw(old_key)


def test_a_newer_backup_brings_its_revocations_to_an_older_copy(gate, homes):
    agent = gate.launch(TWO_APIS)
    older = backup(gate, "older.db")
    gate.cli("secret", "revoke", "api")
    gate.cli("sandbox", "revoke", "agent", "--credential", "other")
    heir = homes("heir").init(TWO_APIS, gate.home / "master.key")
    for path in older, backup(gate), older:
        heir.cli("restore", path)
    heir.serve()
    for name in "api", "other":
        assert through(heir, agent).call(name).refusal == (403, "credential_revoked")


def test_what_cannot_be_done_changes_nothing(gate, homes):
    gate.add_secret()
    path = backup(gate)
    content = path.read_bytes()
    assert "exists" in gate.cli("backup", path, status=1).stderr
    stranger = homes("stranger").init(API, gate.home / "master.key")
    stranger.sandbox()
    before = listings(stranger)
    (gate.folder / "cut.db").write_bytes(content[:len(content) // 2])
    for wrong, said in [(path, "another store"), (gate.folder / "cut.db", "cannot open"),
                        (gate.policy_file, "cannot open"), (gate.folder / "absent", "cannot open")]:
        assert said in stranger.cli("restore", wrong, status=1).stderr
    assert listings(stranger) == before and path.read_bytes() == content


@pytest.mark.parametrize("dump", ["format-1", "format-6", "format-6-backup"])
def test_what_a_release_stored_opens_whole(gate, origin, dump):
    """The dumps, the log and the environments are as the releases made them."""
    known = json.loads((STORES / f"{dump.removesuffix('-backup')}.json").read_text())
    (gate.home / "store.db").unlink()
    (gate.home / "master.key").write_text("A" * 43 + "=\n")
    gate.write_policy(TWO_APIS)
    if dump.endswith("backup"):
        load_dump(dump, gate.folder / "backup.db")
        gate.cli("init")
        gate.cli("restore", gate.folder / "backup.db")
    else:
        load_dump(dump, gate.home / "store.db")
    if dump == "format-6":
        shutil.copy(STORES / "format-6.jsonl", gate.audit.path)
        assert gate.json("log", "verify")["last_seq"] == 10
    gate.serve()
    agents = {name: Agent(gate, name, env) for name, env in known["sandboxes"].items()}
    assert {name: agent.call().refusal for name, agent in agents.items()} == {
        "live": None, "paused": (403, "paused"), "revoked": (403, "sandbox_revoked"),
        "stripped": (403, "credential_revoked")}
    assert origin.last.holds(known["keys"]["api"])
    assert gate.json("identify", stdin=known["keys"]["other"])["state"] == "revoked"
    assert gate.listed("sandbox", gate.sandbox("fifth").name)["id"] == 5


def test_a_backup_leaves_the_files_beside_it_alone(gate):
    neighbour = gate.folder / "backup.db.new"
    neighbour.write_text("mine")
    backup(gate)
    assert neighbour.read_text() == "mine"
