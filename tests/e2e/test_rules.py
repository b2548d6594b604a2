"""How rules and profiles decide a request."""

import pytest

from harness import API, OPEN, api_with, bearer

NO_ADMIN = OPEN + """
    [rule no-admin]
    host = api.test
    path = /admin, /admin/**
    action = deny
    reason = Ask a person to do that
"""


def statuses(agent, cases, method="GET"):
    """Sends each of the paths or URLs in `cases`, and maps it to its refusal's code or its status."""
    responses = {case: agent.request(method, case if "://" in case else f"https://api.test{case}")
                 for case in cases}
    return {case: response.refusal[1] if response.refusal else response.status
            for case, response in responses.items()}


def test_a_refusal_says_what_happened_and_leads_to_its_log_line(gate):
    response = gate.launch(NO_ADMIN).get("https://api.test/admin")
    assert response.refusal == (403, "denied")
    assert response.headers["X-Should-Retry"] == "false"
    assert response.json()["rule"] == "no-admin"
    assert b"Ask a person to do that" in response.body
    assert gate.audit.last(id=response.json()["request_id"])["rule"] == "no-admin"


def test_a_host_means_that_name_with_tls_on_port_443(gate, origin, resolver):
    gate.hosts.update({"allowed.test": origin.address, "notallowed.test": origin.address})
    expected = {
        "https://allowed.test/": 200, "https://notallowed.test/": "no_rule",
        "http://allowed.test/": "no_rule", "http://allowed.test:443/": "no_rule",
        "https://allowed.test:9999/": "no_rule", "https://a.allowed.test/": "no_rule",
        "https://allowed.test.other.test/": "no_rule",
    }
    assert statuses(gate.launch("[rule one]\nhost = allowed.test"), expected) == expected
    assert resolver.queries == []


def test_a_wildcard_covers_any_depth_but_not_the_name_itself(gate, origin):
    gate.hosts.update({"a.api.test": origin.address, "a.b.api.test": origin.address})
    expected = {"https://a.api.test/": 200, "https://a.b.api.test/": 200, "https://api.test/": "no_rule",
                "https://notapi.test/": "no_rule"}
    assert statuses(gate.launch("[rule below]\nhost = *.api.test"), expected) == expected


def test_a_bare_name_in_a_deny_rule_covers_every_port_and_scheme(gate):
    agent = gate.launch("""
        [rule all]
        host = *, http://*, denied.test:8443
        [rule blocked]
        host = denied.test
        action = deny
    """)
    expected = {"https://denied.test/": "denied", "http://denied.test/": "denied",
                "https://denied.test:8443/": "denied", "https://api.test/": 200, "http://api.test/": 200}
    assert statuses(agent, expected) == expected


def test_methods_and_the_effects_that_they_imply(gate):
    agent = gate.launch(api_with(rule="method = get, HEAD, OPTIONS\nmethod = POST, DELETE"))
    for method, effect in [("GET", "read"), ("HEAD", "read"), ("OPTIONS", "read"), ("POST", "submit"),
                           ("DELETE", "irreversible")]:
        assert agent.request(method, "https://api.test/").status == 200
        assert gate.audit.last(event="request", method=method)["effect"] == effect
    assert agent.request("PUT", "https://api.test/").refusal == (403, "no_rule")


def test_a_method_in_lower_case_does_not_slip_past_a_deny_rule(gate, origin):
    agent = gate.launch(OPEN + "[rule no-delete]\nhost = api.test\nmethod = DELETE\naction = deny")
    assert agent.request("delete", "https://api.test/").refusal in [(403, "denied"), (400, "bad_request")]
    assert origin.requests == []


@pytest.mark.parametrize("target, fields", [
    ("/", {"X-HTTP-Method-Override": "DELETE"}), ("/", {"X-HTTP-Method": "delete"}),
    ("/", {"X-Method-Override": "DELETE"}), ("/?_method=DELETE", {}), ("/?a=1&%5Fmethod=delete", {}),
    ("/?$httpMethod=DELETE", {}), ("/?%24httpMethod=DELETE", {}), ("/?_HttpMethod=DELETE", {}),
])
def test_an_overridden_method_needs_both_methods_allowed(gate, origin, target, fields):
    agent = gate.launch(api_with(rule="method = POST"))
    assert agent.post(f"https://api.test{target}", fields).refusal == (403, "no_rule")
    gate.reload(api_with(rule="method = DELETE"))
    assert agent.post(f"https://api.test{target}", fields).refusal == (403, "no_rule")
    assert origin.requests == []
    gate.reload(api_with(rule="method = POST, DELETE"))
    assert agent.post(f"https://api.test{target}", fields).status == 200


def test_path_patterns(gate):
    agent = gate.launch(api_with(rule="path = /exact, /one/*/notes, /many/**, /files/*.txt, /deep/**/end"))
    expected = {
        "/exact": 200, "/exact?a=/b": 200, "/exact/": "no_rule", "/exactly": "no_rule", "/EXACT": "no_rule",
        "/one/7/notes": 200, "/one/7/8/notes": "no_rule", "/many": 200, "/many/": 200, "/many/a/b/c": 200,
        "/manyfold": "no_rule", "/files/a.txt": 200, "/files/a/b.txt": "no_rule", "/deep/end": 200,
        "/deep/a/b/end": 200, "/deep/a/b": "no_rule",
    }
    assert statuses(agent, expected) == expected


def test_dot_segments_backslashes_and_nul_are_ambiguous(gate, origin):
    agent = gate.launch(api_with(rule="path = /pub/**"))
    expected = dict.fromkeys([
        "/pub/../x", "/pub/%2e%2e/x", "/pub/.%2E/x", "/pub/..%2fx", "/pub/./x", "/pub/..", "/pub/..;a/x",
        "/pub/a\\b", "/pub/a%5cb", "/pub/a%00b",
    ], "ambiguous_path")
    assert statuses(agent, expected) == expected
    assert origin.requests == []
    harmless = dict.fromkeys(["/pub/.well-known/a", "/pub/a..b", "/pub/a?next=../b", "/pub/a//b"], 200)
    assert statuses(agent, harmless) == harmless


def test_a_path_whose_readings_would_be_decided_differently_is_ambiguous(gate):
    agent = gate.launch(api_with(rule="path = /repos/*/issues"))
    assert agent.get("https://api.test/repos/a%2fb/issues").refusal == (400, "ambiguous_path")


@pytest.mark.parametrize("lines, unlisted", [
    ("default = deny", ("deny", "no_rule")), ("default = log", ("log", None)),
    ("default = log\nread = ask\nirreversible = ask", ("ask", None))])
def test_an_escape_in_a_pattern_makes_no_unlisted_path_ambiguous(gate, lines, unlisted):
    gate.write_policy(f"[service gitlab]\n[profile default]\nrules = gitlab.*\n{lines}\n")
    for path in "7/variables", "7/hooks/1", "acme/app/issues", "acme%2Fapp/variables", "a%2Fb%2Fc/hooks":
        for method in "GET", "DELETE":
            answer = gate.explain(method, f"https://gitlab.com/api/v4/projects/{path}")
            assert (answer["decision"], answer.get("code")) == unlisted, path
            assert not answer.get("credentials"), path


@pytest.mark.parametrize("lines, outcome", [
    ("action = deny", ("deny", "denied")), ("rate = 1/h", ("deny", "denied")),
    ("action = ask", ("ask", None)), ("effect = irreversible", ("ask", None))])
def test_a_pattern_with_an_escape_still_restricts_the_plain_path(gate, lines, outcome):
    gate.write_policy(f"""
        [rule one]
        host = api.test
        path = /@acme%2Fapp
        {lines}
        [rule rest]
        host = api.test
        [profile default]
        rules = one, rest
        irreversible = ask
    """)
    answer = gate.explain("GET", "https://api.test/@acme/app")
    assert (answer["decision"], answer.get("code")) == outcome
    assert gate.explain("GET", "https://api.test/@acme/other")["decision"] == "allow"


@pytest.mark.parametrize("path, code", [("/@acme/app", "denied"), ("/@acme/other", None)])
def test_a_limit_on_a_pattern_with_an_escape_holds_where_the_rest_is_logged(gate, path, code):
    gate.write_policy("""
        [rule one]
        host = api.test
        path = /@acme%2Fapp
        max_uses = 1
        [profile default]
        rules = one
        default = log
    """)
    assert gate.explain("PUT", f"https://api.test{path}").get("code") == code


def test_no_spelling_of_a_path_slips_past_a_deny_rule(gate, origin):
    outcomes = statuses(gate.launch(NO_ADMIN), [
        "//admin", "/%61dmin", "/ADMIN", "/admin/", "/admin;a=1", "/admin%2fusers", "/;a/admin",
        "/Admin//users"])
    assert set(outcomes.values()) <= {"denied", "ambiguous_path"}, outcomes
    assert origin.requests == []


def test_fields_that_reroute_a_request_are_refused(gate, origin):
    agent = gate.launch(OPEN)
    for name in ["X-Original-URL", "x-rewrite-url", "X-Forwarded-Host"]:
        assert agent.get("https://api.test/", {name: "/admin"}).refusal[0] in (400, 403)
    assert origin.requests == []


def test_an_allow_rule_needs_every_query_line_and_every_value_to_match(gate):
    agent = gate.launch(api_with(rule="query = to=*@corp.test\nquery = note=**"))
    expected = {
        "/?to=a@corp.test&note=": 200, "/?note=a+b,c&to=a%40corp.test&more=1": 200,
        "/?to=a@corp.test&to=b@corp.test&note=x": 200, "/?to=a@corp.test": "no_rule", "/?note=x": "no_rule",
        "/?to=a@corp.test&to=b@else.test&note=x": "no_rule", "/?to=b@else.test,a@corp.test&note=x": "no_rule",
        "/?to=a@corp.test&%74o=b@else.test&note=x": "no_rule",
    }
    assert statuses(agent, expected) == expected


def test_a_deny_rule_needs_only_one_value_to_match(gate):
    agent = gate.launch(OPEN + "[rule no-force]\nhost = api.test\nquery = force=true\naction = deny")
    expected = {"/?force=false": 200, "/": 200, "/?force=false&force=true": "denied",
                "/?f%6frce=%74rue": "denied"}
    assert statuses(agent, expected) == expected


def test_the_first_listed_rule_wins_and_unlisted_rules_do_not_count(gate):
    agent = gate.launch("""
        [rule wide]
        host = api.test
        [rule narrow]
        host = api.test
        path = /narrow
        [rule unlisted]
        host = api.test
        action = deny
        [profile default]
        rules = narrow, wide
    """)
    for path, rule in [("/narrow", "narrow"), ("/else", "wide")]:
        assert agent.get(f"https://api.test{path}").status == 200
        assert gate.audit.last(event="request")["rule"] == rule


def test_each_sandbox_follows_its_own_profile(gate):
    writer = gate.launch(API + """
        [rule read]
        host = api.test
        method = GET
        [profile default]
        rules = api
        [profile reader]
        rules = read
    """)
    reader = gate.sandbox("reader", "--profile", "reader")
    assert writer.post("https://api.test/").status == reader.get("https://api.test/").status == 200
    assert reader.post("https://api.test/").refusal == (403, "no_rule")


def test_default_log_forwards_and_marks_what_no_rule_matches(gate, origin):
    gate.hosts["other.test:8443"] = origin.address
    agent = gate.launch(NO_ADMIN + "[profile default]\nrules = no-admin\ndefault = log")
    expected = {"https://api.test/admin": "denied", "https://other.test:8443/": "no_rule",
                "https://other.test/": 200, "http://other.test/": 200}
    assert statuses(agent, expected) == expected
    assert [line["decision"] for line in gate.audit.lines(event="request")] == ["deny", "deny", "log", "log"]


def test_default_log_sends_no_key_and_keeps_the_guards(gate, origin):
    agent = gate.launch(api_with(rule="path = /v1/**") + "[profile default]\nrules = api\ndefault = log")
    assert agent.call(path="/v2").refusal == (403, "credential_not_allowed")
    assert agent.get("https://api.test/v2", bearer("theirs")).refusal == (403, "foreign_credential")
    assert origin.requests == []
    assert gate.explain("--address", "10.0.0.1", "GET", "https://site.test/")["code"] == "private_address"
