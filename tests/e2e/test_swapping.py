"""Where a placeholder in a request's head becomes the key, and where it does not."""

from urllib.parse import unquote

import pytest

from harness import API, TWO_APIS, api_with, basic, bearer, head

FOREIGN = "sk-somebody-elses-key"


def test_a_placeholder_may_be_the_whole_value_follow_a_scheme_or_be_a_basic_field(gate, origin):
    agent = gate.launch()
    for form in [
        lambda token: token, lambda token: f"Bearer {token}", lambda token: f"token {token}",
        lambda token: basic("x-access-token", token), lambda token: basic(token, ""),
        lambda token: basic(token, "x-oauth-basic"),
    ]:
        assert agent.get("https://api.test/", {"authorization": form(agent.placeholder())}).status == 200
        assert origin.last.headers["Authorization"] == form(gate.keys["api"])


def test_a_placeholder_mixed_with_other_text_is_not_swapped(gate, origin):
    agent = gate.launch()
    for form in ["Bearer {}x", "Bearer x{}", "Bearer {} more", "Bearer two {}", "Bearer {0},{0}"]:
        response = agent.get("https://api.test/", {"Authorization": form.format(agent.placeholder())})
        assert response.refusal == (403, "foreign_credential"), form
    assert origin.requests == []


def test_a_placeholder_may_be_a_parameter_or_half_of_a_login(gate, origin):
    agent = gate.launch()
    for form in ["Token token={}", 'Token token="{}", email="bob@example.com"', "key={}", "ApiKey bob:{}",
                 "ApiKey robert.tables@example.com:{}", "{}:x"]:
        fields = {"Authorization": form.format(agent.placeholder())}
        assert agent.get("https://api.test/", fields).status == 200, form
        assert origin.last.headers["Authorization"] == form.format(gate.keys["api"])


def test_a_second_key_cannot_stand_beside_a_parameter_or_in_a_login(gate, origin):
    agent, other = gate.launch(), "a1B2c3D4e5F6g7H8i9"
    for form in ["Token token={1}, x={0}", "Token x={0}, token={1}", 'Token token={1}, a="@", x={0}',
                 "ApiKey {1}:{0}", "ApiKey {0}:{1}", "Bearer {1} @:{0}", "Token token={1};@:{0}",
                 'Token a="\\", token={0}', "Token token={0} {1}"]:
        fields = {"Authorization": form.format(agent.placeholder(), other)}
        assert agent.get("https://api.test/", fields).refusal == (403, "foreign_credential"), form
    assert origin.requests == []


def test_a_short_key_with_punctuation_cannot_stand_beside_a_parameter(gate, origin):
    agent, other = gate.launch(), "u+a1B2c3D4_e5F6-g7H8"
    for form in ["Token token={1}, x={0}", 'Token x={0},token="{1}"', 'Token a="@,token={1},@", x={0}']:
        fields = {"Authorization": form.format(agent.placeholder(), other)}
        assert agent.get("https://api.test/", fields).refusal == (403, "foreign_credential"), form
    assert origin.requests == []


def test_a_cookie_is_swapped_and_its_neighbours_are_left_alone(gate, origin):
    agent = gate.launch(api_with(credential="in = cookie:session, cookie:again"))
    for form in ["session={0}", "a=1; session={0}; b=2", 'a="x";session="{0}"', "again={0}; session={0}"]:
        fields = {"Cookie": form.format(agent.placeholder())}
        assert agent.get("https://api.test/", fields).status == 200, form
        assert origin.last.headers["Cookie"] == form.format(gate.keys["api"])


def test_a_cookie_that_servers_read_differently_gets_no_key_and_hides_none(gate, origin):
    agent = gate.launch(api_with(credential="in = cookie:session"))
    for form in ["session={1}", "a=1, session={1}", "a=1 session={1}", "SESSION={1}", "%73ession={1}",
                 "session ={1}", "session= {1}", "session={0}; session={1}"]:
        fields = {"Cookie": form.format(agent.placeholder(), FOREIGN)}
        assert agent.get("https://api.test/", fields).refusal == (403, "foreign_credential"), form
    for form in ['note="a; session={}; b"', "a=1, session={}", "note={}"]:
        fields = {"Cookie": form.format(agent.placeholder())}
        assert agent.get("https://api.test/", fields).status == 200, form
        assert origin.last.headers["Cookie"] == form.format(agent.placeholder())


def test_a_link_that_repeats_the_key_can_be_followed(gate, origin):
    agent = gate.launch(api_with(credential="in = query:token, header:X-Key"))
    origin.on("/one", lambda request: request.reply(f"/two?token={gate.keys['api']}&page=2"))
    first = agent.get(f"https://api.test/one?token={agent.placeholder()}", {"Accept-Encoding": "gzip"})
    assert origin.last.headers["Accept-Encoding"] == "identity"
    link = first.body.decode()
    for spelled in [link, link.replace("*", "%2A")]:
        assert agent.get(f"https://api.test{spelled}").status == 200
        assert origin.last.target == f"/two?token={gate.keys['api']}&page=2"
    assert agent.get("https://api.test/", {"X-Key": "*" * 20}).refusal == (403, "foreign_credential")


def test_a_key_that_went_in_the_url_and_comes_back_in_a_good_answer_raises_no_alarm(gate, origin):
    others = "[credential other]\nhost = api.test\nin = header:X-Other\n"
    other = gate.add_secret("other")
    agent = gate.launch(api_with(credential="in = query:token, header:X-Key") + others)
    key, query = gate.keys["api"], f"?token={agent.placeholder()}"
    link = f"https://api.test/next?token={key}"

    def alarms(path, answer, query=query, fields=None):
        origin.raw(path, answer)
        response = agent.get(f"https://api.test{path}{query}", fields or {})
        assert key not in f"{response.headers['Link']} {response.body}"
        line = gate.audit.response_to(path=path)
        assert line["scrubbed"] >= 2
        return [alarm["credential"] for alarm in gate.audit.lines(event="alarm", id=line["id"])]

    def page(status, body=link):
        fields = {"Link": f"<{link}>", "Content-Length": len(body)}
        return head(f"HTTP/1.1 {status} X", fields) + body.encode()

    assert alarms("/page", page(200)) == []
    assert alarms("/moved", page(302)) == []
    assert alarms("/error", page(401)) == ["api"]
    assert alarms("/another-key", page(200, f"{link} {other} {link} .")) == ["other"]
    assert alarms("/sent-in-a-header", page(200), "", {"X-Key": agent.placeholder()}) == ["api"]


def test_a_mask_stands_for_no_key_that_the_rule_does_not_name(gate, origin):
    keyless = "[rule open]\nhost = api.test\npath = /open\n"
    agent = gate.launch(keyless + api_with(credential="in = query:token"))
    assert agent.get("https://api.test/open?token=" + "*" * 20).refusal == (403, "foreign_credential")


def test_a_request_without_a_placeholder_goes_without_a_key(gate, origin):
    assert gate.launch().get("https://api.test/").status == 200
    assert "Authorization" not in origin.last.headers
    assert "credentials" not in gate.audit.last(event="request")


def test_a_placeholder_anywhere_else_is_left_alone(gate, origin):
    agent = gate.launch()
    placeholder = agent.placeholder()
    prompt = '{"prompt": "my key is %s", "key": "%s"}' % (placeholder, placeholder)
    fields = {**agent.auth(), "User-Agent": placeholder, "Content-Type": "application/json"}
    assert agent.post(f"https://api.test/{placeholder}?key={placeholder}", fields, prompt).status == 200
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"
    assert origin.last.headers["User-Agent"] == placeholder
    assert (origin.last.target, origin.last.body.decode()) == (f"/{placeholder}?key={placeholder}", prompt)


def test_each_listed_place_is_swapped(gate, origin):
    agent = gate.launch(api_with(credential="in = header:X-Api-Key, query:key\nin = path:/bot{}/**"))
    placeholder, key = agent.placeholder(), gate.keys["api"]
    assert agent.get("https://api.test/", {"x-api-KEY": placeholder}).status == 200
    assert origin.last.headers["X-Api-Key"] == key
    for target in ["/v1?a=%2f+&key={}&monkey=1", "/bot{}/send/message?a=1"]:
        assert agent.get("https://api.test" + target.format(placeholder)).status == 200
        assert origin.last.target == target.format(key)


def test_a_path_place_is_swapped_only_where_its_pattern_matches(gate, origin):
    agent = gate.launch(api_with(credential="in = path:/bot{}/**"))
    assert agent.get(f"https://api.test/files/bot{agent.placeholder()}/a").status == 200
    assert not origin.saw(gate.keys["api"])


def test_authorization_is_not_a_place_unless_it_is_listed(gate, origin):
    agent = gate.launch(api_with(credential="in = header:X-Api-Key"))
    assert agent.call().status in (200, 403)
    assert not origin.saw(gate.keys["api"])


def test_a_key_is_encoded_for_a_query_and_for_a_path(gate, origin):
    key = gate.add_secret(key="a+b&c=d/e?f#g%h")
    agent = gate.launch(api_with(credential="in = query:key, path:/bot{}/**"))
    assert agent.get(f"https://api.test/?key={agent.placeholder()}&n=1").status == 200
    assert origin.last.query == {"key": [key], "n": ["1"]}
    assert agent.get(f"https://api.test/bot{agent.placeholder()}/me").status == 200
    assert [unquote(segment) for segment in origin.last.path.split("/")] == ["", f"bot{key}", "me"]


def test_a_long_key_arrives_whole(gate, origin):
    key = gate.add_secret(key="made-up." + "0123456789abcdef" * 250)
    assert gate.launch().call().status == 200
    assert origin.last.headers["Authorization"] == f"Bearer {key}"


def test_a_repeated_place_is_refused(gate, origin):
    agent = gate.launch(api_with(credential="in = header:X-Api-Key, query:key"))
    placeholder = agent.placeholder()
    assert agent.get("https://api.test/", [("X-Api-Key", placeholder)] * 2).refusal == (400, "bad_request")
    twice = f"key={placeholder}&k%65y={placeholder}"
    assert agent.get(f"https://api.test/?{twice}").refusal == (400, "bad_request")
    assert origin.requests == []


def test_prefix_and_env_shape_the_placeholder(gate, origin):
    agent = gate.launch(api_with(credential="prefix = xoxb-\nenv = SLACK_TOKEN, SLACK_BOT_TOKEN"))
    assert agent.env["SLACK_TOKEN"].startswith("xoxb-") and "API" not in agent.env
    assert agent.env["SLACK_TOKEN"] == agent.env["SLACK_BOT_TOKEN"]
    assert agent.get("https://api.test/", bearer(agent.env["SLACK_TOKEN"])).status == 200
    assert origin.saw(gate.keys["api"])


@pytest.mark.parametrize("lines, expected", [
    ("add = Bearer {}", lambda key: ("/v1?a=1", f"Bearer {key}")),
    ("add = Basic git:{}", lambda key: ("/v1?a=1", basic("git", key))),
    ("in = query:key, header:Authorization\nadd = {}", lambda key: (f"/v1?a=1&key={key}", None)),
], ids=["bearer", "basic", "query"])
def test_add_fills_the_first_place_when_it_is_empty(gate, origin, lines, expected):
    assert gate.launch(api_with(credential=lines)).get("https://api.test/v1?a=1").status == 200
    assert (origin.last.target, origin.last.headers.get("Authorization")) == expected(gate.keys["api"])
    assert gate.audit.last(event="request")["credentials"] == ["api"]


def test_add_neither_doubles_a_placeholder_nor_hides_a_foreign_key(gate, origin):
    agent = gate.launch(api_with(credential="add = Bearer {}"))
    assert agent.call().status == 200
    assert origin.last.headers.all("Authorization") == [f"Bearer {gate.keys['api']}"]
    assert agent.get("https://api.test/", bearer(FOREIGN)).refusal == (403, "foreign_credential")


def test_add_obeys_the_rule_the_scheme_and_revocation(gate, origin):
    agent = gate.launch(api_with("add = Bearer {}", "path = /private\nhost = http://api.test") + """
        [rule public]
        host = api.test
    """)
    assert agent.get("https://api.test/public").status == 200
    assert agent.get("http://api.test/private").status in (200, 403)
    gate.cli("sandbox", "revoke", "agent", "--credential", "api")
    assert agent.get("https://api.test/private").refusal == (403, "credential_revoked")
    assert not origin.saw(gate.keys["api"])


def test_one_credential_on_two_hosts(gate, origin):
    agent = gate.launch(api_with(credential="host = other.test", rule="host = other.test"))
    for host in ["api.test", "other.test"]:
        assert agent.get(f"https://{host}/", agent.auth()).status == 200
        assert origin.last.sni == host and origin.last.holds(gate.keys["api"])


def test_two_credentials_on_one_host_split_by_path(gate, origin):
    agent = gate.launch(api_with(rule="path = /api/**") + """
        [credential billing]
        host = api.test
        [rule billing]
        host = api.test
        path = /billing/**
        credential = billing
    """)
    tunnel = agent.tunnel()
    for name in ["api", "billing", "api"]:
        assert tunnel.get(f"/{name}/x", agent.auth(name)).status == 200
        assert origin.last.headers["Authorization"] == f"Bearer {gate.keys[name]}"
    assert tunnel.get("/api/x", agent.auth("billing")).refusal == (403, "credential_not_allowed")


def test_two_credentials_in_one_request(gate, origin):
    agent = gate.launch(api_with(rule="credential = app") + """
        [credential app]
        host = api.test
        in = header:X-App
    """)
    assert agent.get("https://api.test/", {**agent.auth(), "X-App": agent.placeholder("app")}).status == 200
    assert origin.last.holds(gate.keys["api"]) and origin.last.headers["X-App"] == gate.keys["app"]
    assert sorted(gate.audit.last(event="request")["credentials"]) == ["api", "app"]


def test_a_placeholder_is_refused_where_the_rule_does_not_name_its_credential(gate, origin):
    agent = gate.launch(TWO_APIS)
    assert agent.get("https://other.test/", agent.auth("api")).refusal == (403, "credential_not_allowed")
    assert origin.requests == []


def test_a_key_is_bound_to_its_port_too(gate, origin):
    gate.hosts["api.test:8443"] = origin.address
    agent = gate.launch(api_with(rule="host = api.test:8443"))
    assert agent.get("https://api.test:8443/", agent.auth()).refusal == (403, "credential_not_allowed")


def test_somebody_elses_key_is_refused_alone_or_beside_a_placeholder(gate, origin):
    agent = gate.launch(api_with(credential="""
        in = header:X-Api-Key, query:key, path:/bot{}/**
        foreign_in = header:X-Token, query:token
    """))
    ours = [("X-Api-Key", agent.placeholder())]
    for target, fields in [
        ("/", [("X-Api-Key", FOREIGN)]), ("/", [("Authorization", f"Bearer {FOREIGN}")]),
        ("/", [("Authorization", basic("me", FOREIGN))]), ("/", [("X-Token", FOREIGN)]),
        (f"/?key={FOREIGN}", []), (f"/?token={FOREIGN}", []), (f"/bot{FOREIGN}/me", []),
    ]:
        for beside in [[], ours]:
            response = agent.get(f"https://api.test{target}", beside + fields)
            assert response.refusal == (403, "foreign_credential"), (target, beside + fields)
            assert FOREIGN.encode() not in response.body
    assert origin.requests == []
    assert FOREIGN not in gate.audit.path.read_text()


def test_somebody_elses_key_is_refused_under_a_rule_with_no_credential(gate):
    agent = gate.launch("[credential api]\nhost = api.test\n[rule anonymous]\nhost = api.test")
    assert agent.get("https://api.test/", bearer(FOREIGN)).refusal == (403, "foreign_credential")


def test_somebody_elses_key_passes_where_foreign_is_allowed(gate, origin):
    agent = gate.launch(api_with(credential="foreign = allow"))
    assert agent.get("https://api.test/", bearer(FOREIGN)).status == 200
    assert origin.last.headers["Authorization"] == f"Bearer {FOREIGN}"


def test_somebody_elses_key_passes_on_a_host_that_has_no_credential(gate, origin):
    agent = gate.launch(API + "[rule other]\nhost = other.test")
    assert agent.get("https://other.test/", bearer(FOREIGN)).status == 200
    assert origin.last.headers["Authorization"] == f"Bearer {FOREIGN}"


def test_add_with_no_secret_is_a_missing_credential(gate, origin):
    gate.write_policy(api_with(credential="add = Bearer {}"))
    gate.serve()
    assert gate.sandbox().get("https://api.test/").refusal == (403, "credential_missing")
    assert origin.requests == []
