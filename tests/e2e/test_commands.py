"""The command line as a whole, and init, status and explain."""

import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from harness import API, api_with

COMMANDS = [
    "init", "serve", "reload", "status", "secret add", "secret rotate", "secret revoke", "secret list",
    "identify", "sandbox create", "sandbox env", "sandbox revoke", "sandbox renew", "sandbox budget",
    "sandbox hold", "sandbox list", "pause",
    "resume", "check", "explain", "log", "log verify",
]


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_command_has_help_with_an_example(gate):
    overview = gate.cli("--help").stdout
    for command in COMMANDS:
        assert command.split()[0] in overview
        _, found, example = gate.cli(*command.split(), "--help").stdout.partition("Example")
        assert found and f"keygate {command}" in example, command


@pytest.mark.parametrize("arguments", [
    "", "frobnicate", "secret", "secret frobnicate", "secret add", "secret revoke", "status --frobnicate",
    "status extra", "sandbox create", "sandbox create a --ttl", "sandbox create a --ttl soon",
    "sandbox create a --ttl -5m", "sandbox create a --format xml", "sandbox renew a", "pause", "resume",
    "pause a --all", "explain GET", "explain --address nowhere GET https://api.test/",
    "log --since yesterday",
])
def test_wrong_usage_exits_2_with_a_message_and_changes_nothing(gate, arguments):
    before = gate.audit.lines()
    done = gate.cli(*arguments.split(), status=2)
    assert done.stderr and not done.stdout
    assert gate.audit.lines() == before


def test_naming_what_does_not_exist_exits_1(any_gate):
    for command in [
        "secret revoke ghost", "secret rotate ghost", "sandbox env ghost", "sandbox revoke ghost",
        "sandbox renew ghost --ttl 1h", "pause ghost", "resume ghost", "pause --credential ghost",
        "explain --sandbox ghost GET https://api.test/",
    ]:
        assert "ghost" in any_gate.cli(*command.split(), stdin="made-up\n", status=1).stderr, command


def test_init_makes_a_home_whose_starter_policy_is_valid(gate, tmp_path):
    home = tmp_path / "new" / "home"
    gate.cli("init", "--home", home)
    made = files_in(home)
    assert {"keygate.ini", "store.db", "master.key", "ca.key", "ca.crt"} <= made.keys()
    assert made["master.key"] != (gate.home / "master.key").read_bytes()
    assert made["public/ca.pem"] in made["public/bundle.pem"]
    assert b"[credential " in made["keygate.ini"] or b"[service " in made["keygate.ini"]
    assert gate.json("check", "--home", home)["valid"] is True


def test_init_never_overwrites(any_gate):
    gate = any_gate
    gate.add_secret()
    kept = ["keygate.ini", "master.key", "ca.key", "ca.crt", "public/ca.pem"]
    before = [(gate.home / name).read_bytes() for name in kept]
    assert gate.cli("init", status=None).returncode in (0, 1)
    assert [(gate.home / name).read_bytes() for name in kept] == before
    assert gate.listed("secret", "api")["state"] == "active"


def test_private_files_are_private_and_public_holds_only_what_trusts_the_ca(gate):
    gate.launch()
    for name in ["store.db", "master.key", "ca.key", "admin.sock", "audit.jsonl"]:
        assert stat.S_IMODE((gate.home / name).stat().st_mode) == 0o600, name
    public = files_in(gate.home / "public")
    assert public.pop("wgetrc") == f"ca_certificate = {gate.home}/public/bundle.pem\n".encode()
    assert public.keys() == {"ca.pem", "bundle.pem"}
    for name, content in public.items():
        assert b"PRIVATE KEY" not in content
        assert (gate.home / "public" / name).stat().st_mode & stat.S_IROTH


@pytest.mark.parametrize("variables, config, state", [
    ({"XDG_CONFIG_HOME": "c", "XDG_STATE_HOME": "s"}, "c", "s"), ({}, ".config", ".local/state"),
], ids=["set", "unset"])
def test_without_a_home_the_xdg_folders_are_used(gate, tmp_path, variables, config, state):
    usual = gate.env
    gate.env = {name: value for name, value in usual.items() if name != "KEYGATE_HOME"}
    gate.env.update({name: str(tmp_path / folder) for name, folder in variables.items()})
    gate.cli("init")
    gate.cli("check")
    gate.env = usual
    assert files_in(tmp_path / config / "keygate").keys() == {"keygate.ini"}
    assert "master.key" in files_in(tmp_path / state / "keygate")


def test_a_home_that_was_never_initialised_points_to_init(gate, tmp_path):
    done = gate.cli("secret", "list", "--home", tmp_path / "nowhere", status=1)
    assert "keygate init" in done.stderr
    assert not (tmp_path / "nowhere").exists()


def test_a_store_from_a_newer_version_is_refused(gate):
    with closing(sqlite3.connect(gate.home / "store.db")) as store:
        [version] = store.execute("PRAGMA user_version").fetchone()
        store.execute(f"PRAGMA user_version = {version + 1000}")
        assert "upgrade" in gate.cli("secret", "list", status=1).stderr
        store.execute(f"PRAGMA user_version = {version}")


def test_another_master_key_does_not_open_the_store(gate, tmp_path):
    gate.add_secret()
    gate.cli("init", "--home", tmp_path / "other")
    ours = (gate.home / "master.key").read_bytes()
    (gate.home / "master.key").write_bytes((tmp_path / "other/master.key").read_bytes())
    assert "master" in gate.cli("serve", status=1).stderr
    (gate.home / "master.key").write_bytes(ours)


def test_status_counts_secrets_and_sandboxes_and_shows_what_expires_soon(any_gate):
    gate = any_gate
    gate.add_secret("api", "--expires", "1h")
    gate.add_secret("lasting", "--expires", "300d")
    gate.sandbox()
    status = gate.json("status", status=None)
    assert status["running"] is (gate.server is not None)
    assert (status["secrets"], status["sandboxes"], status["paused"]) == (2, 1, False)
    assert [secret["name"] for secret in status["expiring"]] == ["api"]
    assert "api" in gate.cli("status", status=None).stdout


def test_status_counts_live_traffic(gate, origin):
    origin.feed()
    agent = gate.launch()
    agent.listen()
    agent.tunnel()
    status = gate.json("status")
    assert (status["pid"], status["connections"], status["streams"]) == (gate.server.pid, 2, 1)
    assert "%s:%d" % gate.address in gate.cli("status").stdout


EXPLAINED = api_with(rule="method = GET, POST") + """
    [rule no-admin]
    host = api.test
    path = /admin
    action = deny
    [rule site]
    host = site.test
    [profile watched]
    default = log
"""


def test_explain_gives_the_decision_and_uses_no_network(gate, origin, resolver):
    gate.write_policy(EXPLAINED)
    allowed = gate.explain("POST", "https://api.test/v1")
    assert (allowed["decision"], allowed["rule"], allowed["effect"]) == ("allow", "api", "submit")
    denied = gate.explain("GET", "https://api.test/admin")
    assert (denied["decision"], denied["code"], denied["rule"]) == ("deny", "denied", "no-admin")
    assert gate.explain("DELETE", "https://api.test/v1")["code"] == "no_rule"
    assert gate.explain("GET", "https://site.test/")["decision"] == "allow"
    assert gate.explain("--profile", "watched", "GET", "https://site.test/")["decision"] == "log"
    assert (resolver.queries, origin.connections, gate.audit.lines(event="request")) == ([], 0, [])


def test_explain_goes_through_the_rules_one_by_one(gate):
    gate.write_policy(EXPLAINED)
    text = gate.cli("explain", "DELETE", "https://api.test/v1", status=1).stdout
    for word in ["no_rule", "api", "method", "no-admin", "path", "site", "host"]:
        assert word in text


def test_explain_for_a_sandbox_takes_its_state_into_account(any_gate):
    gate = any_gate
    gate.add_secret()
    header = "Authorization: " + gate.sandbox().auth()["Authorization"]
    request = ["--sandbox", "agent", "--header", header, "GET", "https://api.test/"]
    assert gate.explain(*request)["credentials"] == ["api"]
    gate.cli("secret", "revoke", "api")
    assert gate.explain(*request)["code"] == "credential_revoked"
    gate.cli("pause", "agent")
    assert gate.explain(*request)["code"] == "paused"


def test_explain_reads_headers_and_a_body(gate, tmp_path):
    gate.write_policy(api_with(credential="in = json:/key"))
    assert gate.explain("--header", "Authorization: Bearer theirs", "GET", "https://api.test/")["code"] == (
        "foreign_credential")
    codes = {'{"n": 1}': None, '{"key": "theirs"}': "foreign_credential", "{": "uninspectable_body"}
    for body, code in codes.items():
        (tmp_path / "body.json").write_text(body)
        verdict = gate.explain(
            "--header", "Content-Type: application/json", "--body", "body.json", "POST", "https://api.test/")
        assert verdict.get("code") == code


def test_explain_needs_a_valid_policy_and_a_known_profile(gate):
    request = ["GET", "https://api.test/"]
    done = gate.cli("explain", "--profile", "ghost", *request, status=None)
    assert done.returncode in (1, 2) and "ghost" in done.stderr
    gate.write_policy(API + "methd = GET")
    assert "methd" in gate.cli("explain", *request, status=2).stderr


def test_output_that_cannot_be_written_is_an_error_with_its_cause(gate):
    with open("/dev/full", "w") as full:
        done = subprocess.run(gate.command("presets"), env=gate.env, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"cannot write to standard output: No space left" in done.stderr
