"""Fields that a rule masks in responses, and the presets that withhold secrets so."""

import json

import pytest

from harness import bearer
from harness.bodies import JSON
from harness.codings import CODINGS, pack
from harness.judging import DENIED, SENT, Judge
from harness.rules import post_json, profile, rule
from harness.wire import LAST_CHUNK, chunk, head

SECRET = "MADEUP0secret0value"
HIDDEN = "*" * len(SECRET)
BODY = json.dumps([{"name": "a", "pin": SECRET, "link": f"https://a.test/f?v=1&sig={SECRET}&w=2"}])
MASK = rule("secrets", "path = /items/**, /api", "action = mask", "mask = pin, link?sig")
POLICY = (rule("first", "path = /items/7") + rule("rest") + rule("api", "path = /api", "graphql = query")
          + MASK + profile("default", "rules = first, rest, api, secrets"))


def serve(origin, body, status=200, headers=JSON):
    origin.otherwise(lambda request: request.reply(body, status, headers))


def test_fields_are_masked_whichever_rule_allows_the_url(gate, origin):
    agent = gate.launch(POLICY)
    serve(origin, BODY, headers={**JSON, "Content-Digest": "sha-256=:AA==:", "ETag": '"1"'})
    for path in "/items/7", "/items/8", "/ITEMS/8/", "/%69tems/8", "/items%2F8":
        response = agent.get(f"https://api.test{path}")
        assert response.body.decode() == BODY.replace(SECRET, HIDDEN), path
        assert "Content-Digest" not in response.headers and response.headers["ETag"] == '"1"'
    assert agent.get("https://api.test/other").body.decode() == BODY


def test_a_mask_allows_nothing(gate):
    agent = gate.launch(MASK + profile("default", "rules = secrets"))
    assert agent.get("https://api.test/items/7").refusal == (403, "no_rule")


def test_any_type_status_and_split_is_masked(gate, origin):
    agent = gate.launch(POLICY)
    wrapped = f"/**/callback({BODY})"
    origin.raw("/items/7", head("HTTP/1.1 400 Bad", {"Content-Type": "text/javascript",
                                                     "Transfer-Encoding": "chunked"})
               + b"".join(chunk(bytes([byte])) for byte in wrapped.encode()) + LAST_CHUNK)
    assert agent.get("https://api.test/items/7").body.decode() == wrapped.replace(SECRET, HIDDEN)

    long = json.dumps({"pin": SECRET * 400_000, "after": 1})
    serve(origin, long)
    assert agent.get("https://api.test/items/8").json() == {"pin": HIDDEN * 400_000, "after": 1}


def test_the_origin_is_asked_for_one_whole_plain_body_and_nothing_else_passes(gate, origin):
    agent = gate.launch(POLICY)
    serve(origin, BODY)
    agent.get("https://api.test/items/7", {"Range": "bytes=20-", "Accept-Encoding": "gzip"})
    assert "Range" not in origin.last.headers and origin.last.headers["Accept-Encoding"] == "identity"
    unreadable = [(BODY[20:], 206, JSON),
                  (BODY.encode("utf-16"), 200, {"Content-Type": "a/json; charset=utf-16"}),
                  (BODY, 200, {**JSON, "Content-Encoding": "new"})]
    unreadable += [(pack(each, BODY.encode()), 200, {**JSON, "Content-Encoding": each}) for each in CODINGS]
    for answer in unreadable:
        serve(origin, *answer)
        assert agent.get("https://api.test/items/7").refusal == (502, "upstream_protocol"), answer


def test_a_masked_graphql_field_cannot_have_an_alias(gate, origin):
    judge = Judge(gate.launch(POLICY), origin, "https://api.test/api")
    judge.expect(SENT, *(json.dumps({"query": query}) for query in [
        "{ a: items { pin b: name } }", '{ items(a: "x: pin", b: pin) { pin: pin } }']))
    judge.expect(DENIED, '[{"query": "{ a }"}, {"query": "{ x: link }"}]')
    judge.expect(DENIED, *(json.dumps({"query": query}) for query in [
        "{ items { x: pin } }", "{ items { ...F } } fragment F on Item { x #\n : , pin }"]))
    judge.expect(DENIED, None, method="GET", query="?query=%7Bx:pin%7D")


def test_a_reload_in_mid_response_does_not_uncover_a_field(gate, origin):
    agent = gate.launch(POLICY)
    feed = origin.feed("/items/7")
    response = agent.get("https://api.test/items/7", stream=True)
    feed.wait_until_open(1)
    feed.send(BODY[:30].encode())
    gate.reload(POLICY.replace("pin,", "pin, other,"))
    feed.send(BODY[30:].encode())
    feed.finish()
    assert response.body == feed.FIRST + BODY.replace(SECRET, HIDDEN).encode()


def test_a_mask_that_cannot_mean_what_it_says_is_an_error(gate):
    for lines, hint in [(["mask = pin"], "go together"), (["action = mask"], "go together"),
                        (["action = mask", "mask = /a/pin"], "name alone"),
                        (["action = mask", "mask = pin", "method = GET"], "no 'method'")]:
        gate.write_policy(rule("r", *lines) + profile("default", "rules = r"))
        assert any(hint in error["message"] for error in gate.json("check", status=2)["errors"]), lines


@pytest.mark.parametrize("preset, url, request_body, answer", [
    ("github", "api.github.com/repos/acme/app/pulls", None,
     [{"base": {"repo": {"temp_clone_token": SECRET}}}]),
    ("github", "api.github.com/repos/acme/app/contents/a", None,
     {"download_url": f"https://a/b?token={SECRET}"}),
    ("github", "api.github.com/graphql", {"query": "{ node { tempCloneToken } }"},
     {"tempCloneToken": SECRET, "recoveryCodes": [SECRET, SECRET]}),
    ("gitlab", "gitlab.com/api/v4/projects/acme%2Fapp", None, {"runners_token": SECRET}),
    ("gitlab", "gitlab.com/api/v4/groups/acme/projects", None, [{"runners_token": SECRET}]),
    ("gitlab", "gitlab.com/api/v4/groups/acme%2Flibs", None, {"runners_token": SECRET}),
    ("gitlab", "gitlab.com/api/v4/projects/7/invited_groups", None, [{"runners_token": SECRET}]),
    ("gitlab", "gitlab.com/api/v4/projects/7/pipeline_schedules", None, [{"inputs": [{"value": SECRET}]}]),
    ("gitlab", "gitlab.com/acme/app.git/info/lfs/objects/batch", {"operation": "download"},
     {"header": {"Authorization": SECRET}}),
    ("gitlab\ngraphql = yes", "gitlab.com/api/graphql", {"query": "{ project { ciVariables { v: value } } }"},
     {"ciVariables": {"nodes": [{"v": SECRET}]}}),
    ("linear", "api.linear.app/graphql", {"query": "{ viewer { inviteHash calendarHash } }"},
     {"inviteHash": SECRET, "calendarHash": SECRET, "webhooks": {"nodes": [{"secret": SECRET}]}}),
    ("stripe", "api.stripe.com/v1/payment_intents/pi_1", None,
     {"client_secret": SECRET, "next_action": {"url": f"https://a/b?payment_intent_client_secret={SECRET}"}}),
    ("huggingface", "huggingface.co/acme/model.git/info/lfs/objects/batch", {"operation": "download"},
     {"header": {"X-Xet-Access-Token": SECRET}})])
def test_a_preset_withholds_the_secrets_in_what_it_reads(gate, origin, preset, url, request_body, answer):
    gate.hosts[url.split("/")[0]] = origin.address
    agent = gate.launch(f"[service api]\npreset = {preset}\n" + profile("default", "rules = api.read"))
    serve(origin, json.dumps(answer))
    url = f"https://{url}"
    response = post_json(agent, url, request_body) if request_body else agent.get(url)
    assert response.body.decode() == json.dumps(answer).replace(SECRET, HIDDEN)


def test_a_diff_keeps_names_that_are_secret_only_in_graphql(gate, origin):
    gate.hosts["api.github.com"] = origin.address
    agent = gate.launch("[service api]\npreset = github\n" + profile("default", "rules = api.read"))
    diff = '-  "recoveryCodes": {\n+  "recoveryCodes": [\n     "title": "Codes 1 to 8"\n'
    serve(origin, diff, headers={"Content-Type": "application/vnd.github.v3.diff"})
    assert agent.get("https://api.github.com/repos/acme/app/pulls/1").body.decode() == diff


def test_a_fragment_that_is_spread_often_is_searched_for_aliases_once(gate, origin):
    judge = Judge(gate.launch(POLICY), origin, "https://api.test/api")
    doubling = "{ a { ...F0 } }" + "".join(f"fragment F{n} on X {{ ...F{n + 1} ...F{n + 1} }}"
                                           for n in range(20))
    judge.expect(SENT, json.dumps({"query": doubling + "fragment F20 on X { pin }"}))
    judge.expect(DENIED, json.dumps({"query": doubling + "fragment F20 on X { p: pin }"}))


def test_hugging_faces_storage_token_is_a_placeholder_that_works(gate, origin):
    gate.hosts.update(dict.fromkeys(["huggingface.co", "cas-server.xethub.hf.co"], origin.address))
    gate.write_policy("[service huggingface]\nrepo = {repo}\n" + profile("default", "rules = huggingface"))
    gate.serve()
    agent = gate.sandbox("agent", "--set", "repo=acme/model")
    hub, storage = "https://huggingface.co/api/models/acme/model", "https://cas-server.xethub.hf.co"
    for kind, method, status in [("read", "GET", 200), ("write", "GET", 200), ("read", "HEAD", 200),
                                 ("read", "GET", 304)]:
        token = gate.new_key(f"{SECRET}-{kind}-{method}-{status}")
        body = json.dumps({"accessToken": token}) if status == 200 else ""
        serve(origin, body, status, {**JSON, "X-Xet-Access-Token": token})
        response = agent.request(method, f"{hub}/xet-{kind}-token/main")
        placeholder = response.headers["X-Xet-Access-Token"]
        assert SECRET not in placeholder
        assert not response.body or response.json() == {"accessToken": placeholder}
        serve(origin, "{}")
        assert agent.get(f"{storage}/v1/reconstructions/0a", bearer(placeholder)).status == 200
        assert origin.last.headers["Authorization"] == f"Bearer {token}"
