"""`diff`: what a proposed policy would have made of the logged requests."""

import json

from harness import API
from harness.rules import post_json, profile, rule

LOOPBACK = "network = 127.0.0.0/8"


def propose(gate, policy):
    path = gate.folder / "proposed.ini"
    path.write_text(gate.compose(policy))
    return path


def changes(report):
    return {(each["method"], each["url"], each["count"], each["was"], each["now"], each["code"])
            for each in report["changed"]}


def unjudged(report):
    return {(each["url"], each["missing"]) for each in report["unjudged"]}


def test_it_lists_what_would_be_decided_differently_and_changes_nothing(gate):
    agent, other = gate.launch(API), gate.sandbox("other", "--ceiling", "read")
    agent.call(path="/kept")
    agent.get("https://other.test/new")
    other.post("https://api.test/kept")
    for _ in range(3):
        agent.request("DELETE", "https://api.test/item")
    gate.cli("pause", "other")
    other.get("https://api.test/kept")

    same = gate.json("diff", gate.policy_file)
    assert same == {"requests": 6, "unchanged": 6, "changed": [], "unjudged": []}
    proposed = propose(gate, API + "method = GET, POST\n" + rule("new", host="other.test"))
    report = gate.json("diff", proposed)
    assert changes(report) == {("DELETE", "https://api.test/item", 3, "allow", "deny", "no_rule"),
                               ("GET", "https://other.test/new", 1, "deny", "allow", None)}
    assert report["unchanged"] == 2
    assert "DELETE https://api.test/item" in gate.cli("diff", proposed).stdout
    assert gate.json("diff", proposed, "--sandbox", "other")["changed"] == []
    assert gate.json("diff", proposed, "--since", "2999-01-01T00:00:00Z")["requests"] == 0
    assert agent.get("https://other.test/new").refusal == (403, "no_rule")

    keyless = gate.json("diff", propose(gate, "[credential api]\nhost = api.test\n" + rule("api")))
    assert changes(keyless) == {
        ("GET", "https://api.test/kept", 1, "allow", "deny", "credential_not_allowed")}
    assert "proposed.ini" in gate.cli("diff", propose(gate, rule("api", "metod = GET")), status=2).output
    gate.cli("diff", "missing.ini", status=2)


def test_it_uses_what_the_log_kept_and_says_what_it_did_not(gate, origin, resolver):
    resolver.add("site.test", origin.host)
    site = f"site.test:{origin.port}"
    agent = gate.launch(rule("graph", "path = /graphql", "graphql = query, mutation")
                        + rule("api", "log_query = state") + rule("site", LOOPBACK, host=site))
    post_json(agent, "https://api.test/post", {"channel": "general"})
    agent.post("https://api.test/upload", body=bytes(2000))
    for document in ["{ viewer }", "mutation { wipe }"]:
        post_json(agent, "https://api.test/graphql", {"query": document})
    for target in ["/issues?state=open", "/issues?state=closed", "/search?q=a", "/plain?page=2"]:
        agent.get(f"https://api.test{target}")
    agent.get(f"https://{site}/")
    gate.stop()

    report = gate.json("diff", propose(gate, (
        rule("post", "path = /post", "json = /channel in general")
        + rule("upload", "path = /upload", "max_body = 1k")
        + rule("graph", "path = /graphql", "graphql = query")
        + rule("issues", "path = /issues", "query = state=open")
        + rule("search", "path = /search", "query = q=a")
        + rule("plain", "path = /plain") + rule("site", host=site))))
    assert unjudged(report) == {("https://api.test/post", "body"), ("https://api.test/search", "query")}
    assert {(each["url"].partition("?")[0], each["code"], each["count"]) for each in report["changed"]} == {
        ("https://api.test/upload", "too_large", 1), ("https://api.test/graphql", "no_rule", 1),
        ("https://api.test/issues", "no_rule", 1), (f"https://{site}/", "private_address", 1)}
    assert ["mutation:wipe"] in [each["operation"] for each in report["changed"]]
    assert (report["requests"], report["unchanged"]) == (9, 3)


def test_it_shows_what_enforcing_would_stop_from_a_saved_log(gate):
    agent = gate.launch(profile("default", "default = log"))
    agent.get("https://api.test/")
    agent.get("https://other.test/")
    gate.stop()
    saved = gate.folder / "saved.jsonl"
    saved.write_bytes(gate.audit.path.read_bytes())
    gate.serve()
    agent.get("https://denied.test/later")
    report = gate.json("diff", propose(gate, rule("api")), "--file", saved)
    assert changes(report) == {("GET", "https://api.test/", 1, "log", "allow", None),
                               ("GET", "https://other.test/", 1, "log", "deny", "no_rule")}


def test_a_query_that_the_log_cut_is_not_judged(gate):
    agent = gate.launch(rule("api"))
    targets = ["/semicolon?x=1;admin=1", "/bare?include_all_private", "/many?" + "a=1&" * 64 + "admin=1"]
    for target in *targets, "/whole?x=1":
        agent.get(f"https://api.test{target}")
    assert [line.get("query_cut") for line in gate.audit.lines(event="request")] == [True] * 3 + [None]
    assert gate.json("diff", gate.policy_file)["unchanged"] == 4
    report = gate.json("diff", propose(gate, rule("api") + rule("guard", "query = admin=1", "action = deny")))
    assert unjudged(report) == {(f"https://api.test{each.partition('?')[0]}", "query") for each in targets}
    assert report["unchanged"] == 1


def test_a_denied_method_override_is_not_reported_as_allowed(gate):
    agent = gate.launch(rule("api") + rule("guard", "query = $httpMethod=**", "action = deny"))
    assert agent.get("https://api.test/?$httpMethod=GET").refusal == (403, "denied")
    assert gate.json("diff", gate.policy_file)["changed"] == []


def test_a_refused_placeholder_is_replayed(gate):
    agent = gate.launch(API + "path = /keyed\n" + rule("keyless", "path = /keyless"))
    assert agent.call(path="/keyless").refusal == (403, "credential_not_allowed")
    assert agent.call(path="/unknown").refusal == (403, "no_rule")
    assert [line["placeholder_of"] for line in gate.audit.lines(event="request")] == ["api", "api"]
    assert changes(gate.json("diff", propose(gate, API + "path = /keyed\n" + rule("keyless")))) == set()
    assert changes(gate.json("diff", propose(gate, API))) == {
        ("GET", f"https://api.test/{path}", 1, "deny", "allow", None) for path in ["keyless", "unknown"]}


def test_a_saved_log_needs_no_store_and_new_denials_come_first(gate):
    agent = gate.launch(profile("default", "default = log"))
    agent.get("https://api.test/")
    agent.get("https://other.test/")
    gate.stop()
    elsewhere = gate.folder / "no-home"
    saved = "--home", elsewhere, "--file", gate.audit.path
    report = gate.json("diff", propose(gate, rule("api")), *saved)
    assert [each["now"] for each in report["changed"]] == ["deny", "allow"]
    assert [each["host"] for each in gate.json("learn", *saved)["rules"]] == [["api.test"], ["other.test"]]
    assert "other.test" in gate.cli("log", *saved).stdout
    assert "missing.jsonl" in gate.cli("learn", *saved[:-1], "missing.jsonl", status=1).output
    assert not elsewhere.exists()


def test_past_a_few_thousand_rows_paths_are_folded_and_every_request_is_still_counted(gate):
    gate.launch(API).call(path="/item/0")
    line, saved = gate.audit.last(event="request"), gate.folder / "saved.jsonl"
    lines = [{**line, "id": f"{number:016x}", "path": f"/item/{number}"} for number in range(4500)]
    lines.append({**line, "method": "PUT"})
    saved.write_text("".join(json.dumps({**each, "seq": seq}) + "\n" for seq, each in enumerate(lines, 1)))
    report = gate.json("diff", propose(gate, API + "method = POST\n"), "--file", saved)
    assert len(report["changed"]) < 3000 and sum(each["count"] for each in report["changed"]) == 4501
    folded = [(each["method"], each["url"]) for each in report["changed"] if each["sandbox"] == "*"]
    assert folded == [("GET", "https://api.test/**"), ("PUT", "https://api.test/**")]
