"""One policy for many teams: enforced rules, the keys that a team's file may use, and lists of hosts."""

import os

import pytest

from harness import TWO_APIS

CENTRAL = TWO_APIS + """
    [rule no-admin]
    host = api.test
    path = /admin/**
    action = deny

    [rule payments]
    host = api.test
    path = /pay
    credential = api
    action = ask
"""


@pytest.fixture
def team(gate):
    (gate.home / "team").mkdir()
    return gate.home / "team" / "rules.ini"


def decisions(gate, profile, *urls):
    return [gate.explain("--profile", profile, "POST", url)["decision"] for url in urls]


def error_of(gate):
    return gate.cli("check", status=2).stderr


def test_enforced_rules_bind_a_profile_that_leaves_them_out(gate, team):
    team.write_text("[rule all]\nhost = api.test\n[profile team]\nrules = all\ndefault = log\n")
    gate.launch(CENTRAL, include="team/*.ini with none", enforce="no-admin, payments")
    urls = "https://api.test/admin/users", "https://api.test/pay", "https://api.test/other"
    assert decisions(gate, "team", *urls) == ["deny", "ask", "allow"]
    assert gate.sandbox("member", "--profile", "team").get(urls[0]).refusal == (403, "denied")
    gate.write_policy(CENTRAL, enforce="all")
    assert "whose author could change it" in error_of(gate)
    gate.write_policy(CENTRAL, enforce="no-admn")
    assert error_of(gate).count("the nearest is 'no-admin'") == 1


@pytest.mark.parametrize("text", [
    "[rule mine]\nhost = api.test\ncredential = api", "[profile team]\nrules = api",
    "[profile team]\nextends = default", "[profile team]\nrules = anthropic.read",
], ids=["in a rule", "by a rule", "by a profile", "by a service"])
def test_an_included_file_uses_only_the_credentials_that_it_is_given(gate, team, text):
    team.write_text(text)
    policy = CENTRAL + "[service anthropic]"
    gate.write_policy(policy, include="team/*.ini with none", enforce="payments")
    assert f"{team}:" in error_of(gate) and "this file may not use credential" in error_of(gate)
    for include in ["team/*.ini", "team/*.ini with api  other anthropic"]:
        gate.write_policy(policy, include=include)
        gate.cli("check", "--no-secrets")
    gate.write_policy(policy, include="team/*.ini with api other anthropc")
    assert "'anthropc' is no credential" in error_of(gate)


def test_a_profile_builds_on_another(gate):
    gate.launch(CENTRAL + """
        [profile default]
        rules = api, no-admin
        irreversible = deny
        submit = ask
        set = COLOUR=red, SIZE=1

        [profile child]
        extends = default
        rules = payments
        submit = allow
        set = COLOUR=blue
    """)
    urls = "https://api.test/admin/x", "https://api.test/pay", "https://api.test/other"
    assert decisions(gate, "child", *urls) == ["deny", "ask", "allow"]
    agent = gate.sandbox("child", "--profile", "child")
    assert agent.request("DELETE", urls[2]).refusal == (403, "denied")
    assert (agent.env["COLOUR"], agent.env["SIZE"]) == ("blue", "1")
    for base in ["child", "later"]:
        gate.write_policy(f"[profile child]\nextends = {base}\n[profile later]\nextends = child")
        assert f"there is no [profile {base}] above this one" in error_of(gate)


def test_hosts_come_from_a_list_as_people_keep_it(gate):
    (gate.home / "domains.txt").write_text(
        "# Allowed\r\n.squid.test\r\n\r\nOne.test, two.test.  # Two\r\n0.0.0.0 blocked.test\r\n"
        "https://url.test/\r\n\"*.below.test\"", encoding="utf-16")
    gate.write_policy("[rule listed]\nhost = own.test, file:domains.txt")
    allowed = ["own", "squid", "a.b.squid", "one", "two", "blocked", "url", "a.below"]
    assert set(decisions(gate, "default", *(f"https://{name}.test/" for name in allowed))) == {"allow"}
    refused = ["notsquid.test", "a.one.test", "below.test", "0.0.0.0"]
    assert set(decisions(gate, "default", *(f"https://{name}/" for name in refused))) == {"deny"}
    for text, error in [("one.test\ntwo.test/path", "domains.txt:2: "), ("# None yet", "lists no host")]:
        (gate.home / "domains.txt").write_text(text)
        assert error in error_of(gate)


def test_a_teams_list_cannot_be_one_of_the_servers_files(gate, team):
    team.write_text("[rule listed]\nhost = file:keygate.ini")
    gate.write_policy(CENTRAL, include="team/*.ini")
    assert "may name only files in a folder of its own" in error_of(gate)
    for include in ["./beside.ini", "team/../beside.ini", "../above.ini"]:
        (gate.home / include).write_text(team.read_text())
        gate.write_policy(CENTRAL, include=include)
        assert "may name only files in a folder of its own" in error_of(gate)
    os.mkfifo(team.parent / "pipe")
    team.write_text("[rule listed]\nhost = file:team/pipe")
    gate.write_policy(CENTRAL, include="team/*.ini")
    assert "may name only files in a folder of its own" in error_of(gate)


def test_status_notices_an_edited_list(gate, team):
    listed = team.parent / "domains.txt"
    listed.write_text("one.test", encoding="utf-16")
    team.write_text("[rule listed]\nhost = file:team/domains.txt")
    gate.launch(CENTRAL, include="team/*.ini")
    assert not gate.json("status")["policy_edited"]
    listed.write_text("two.test")
    assert gate.json("status")["policy_edited"]
    gate.cli("reload")
    assert not gate.json("status")["policy_edited"]


def test_a_file_that_is_bound_cannot_capture(gate, team):
    team.write_text("[rule mine]\nhost = api.test\ncapture = /secret\ncapture_host = other.test")
    gate.write_policy(CENTRAL, include="team/*.ini")
    gate.cli("check", "--no-secrets")
    for bounds in [{"include": "team/*.ini with api"}, {"include": "team/*.ini", "enforce": "no-admin"}]:
        gate.write_policy(CENTRAL, **bounds)
        assert "move the rule to the main policy" in error_of(gate)
