"""What `check` says of a policy that is valid but probably not what was meant."""

from harness import API
from harness.rules import profile, rule

MISTAKES = {
    "shadowed-by-an-earlier-rule": (
        rule("wide", "path = /v1/**") + rule("narrow", "method = GET", "path = /v1/a/*", "rate = 1/m"),
        "[rule narrow]", ["shadowed", "'wide'"]),
    "shadowed-by-a-later-deny": (
        rule("reads", "path = /a") + rule("never", "action = deny", host="*.test"),
        "[rule reads]", ["shadowed", "'never'"]),
    "pointless-body-condition": (
        rule("one-channel", "path = /post", "json = /channel in a") + rule("anything"),
        "[rule one-channel]", ["pointless", "'anything'"]),
    "pointless-ref-condition": (
        rule("branches", "git_ref = refs/heads/agent/*") + rule("anything"),
        "[rule branches]", ["pointless", "'anything'"]),
    "credential-in-no-profile": (
        API + rule("open", host="other.test") + profile("default", "rules = open"),
        "[credential api]", ["unused"]),
    "service-in-no-profile": ("[service openai]\n" + rule("open"), "[service openai]", ["no profile lists"]),
    "rule-in-no-profile": (
        rule("open") + rule("never", "action = deny", "path = /a") + profile("default", "rules = open"),
        "[rule never]", ["no profile lists"]),
    "public-suffix": (rule("pages", host="*.github.io"), "[rule pages]", ["public suffix", "github.io"]),
    "country-suffix": (rule("shops", host="a.test, *.co.uk"), "[rule shops]", ["public suffix", "co.uk"]),
    "credential-on-a-wildcard": (
        "[credential api]\nhost = *.api.test\n" + rule("api", "credential = api", host="eu.api.test"),
        "[credential api]", ["wildcard", "*.api.test"]),
    "lapsed": (rule("trial", "until = 2020-01-01T00:00:00Z"), "[rule trial]", ["lapsed", "2020-01-01"]),
}


def test_each_mistake_gets_one_warning_at_its_section(gate):
    for name, (policy, section, words) in MISTAKES.items():
        gate.write_policy(policy)
        report = gate.json("check")
        assert report["valid"] and len(report["warnings"]) == 1, (name, report)
        [warning] = report["warnings"]
        assert gate.policy_file.read_text().splitlines()[warning["line"] - 1] == section, name
        assert all(word in warning["message"] for word in words), (name, warning)
    assert f"keygate.ini:{warning['line']}: warning" in gate.cli("check").output


def test_a_sound_policy_gets_no_warning(gate):
    gate.write_policy(
        "[service github]\nrepo = acme/*\ngraphql = no\n"
        + rule("no-pulls", "path = /repos/*/*/pulls", "action = deny", host="api.github.com")
        + rule("no-admin", "path = /admin/**", "action = deny")
        + rule("no-pages", "action = deny", host="*.github.io")
        + rule("slow", "path = /search", "rate = 1/s")
        + rule("socket", "path = /socket", "websocket = yes")
        + rule("search", "method = POST", "path = /query", "effect = read")
        + API
        + rule("for-now", "until = 2999-01-01T00:00:00Z", host="other.test")
        + rule("afterwards", "method = GET", host="other.test")
        + rule("general", "path = /post", "json = /channel in general", host="chat.test")
        + rule("alerts", "path = /post", "json = /channel in alerts", host="chat.test")
        + rule("apex", host="acme.co.uk") + rule("below", host="*.acme.co.uk")
        + rule("plain", host="http://acme.co.uk") + rule("port", host="acme.co.uk:8443")
        + profile("default", "rules = github, no-pulls, no-admin, no-pages, slow, socket, search, api",
                  "rules = for-now, afterwards, general, alerts, apex, below, plain, port"))
    assert gate.json("check")["warnings"] == []


def test_a_warning_about_order_names_its_profile_and_stops_nothing(gate):
    policy = (rule("wide") + rule("narrow", "path = /a") + profile("default", "rules = narrow")
              + profile("both", "rules = wide, narrow"))
    agent = gate.launch(policy)
    [warning] = gate.json("check")["warnings"]
    assert "'both'" in warning["message"]
    gate.reload(policy)
    assert agent.get("https://api.test/a").status == 200


def test_strict_fails_on_a_warning(gate):
    doubtful, invalid = MISTAKES["lapsed"][0], rule("api", "metod = GET")
    for policy, plain, strict in (API, 0, 0), (doubtful, 0, 1), (invalid, 2, 2):
        gate.write_policy(policy)
        assert gate.json("check", status=plain) == gate.json("check", "--strict", status=strict)
