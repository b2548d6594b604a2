"""Budgets: what they refuse, whose they are, and that an agent cannot get round them."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from harness import API, head, wait_for
from harness.fleet import through
from harness.usage import JSON, MESSAGES, Model, budgeted, budgets, call

EXHAUSTED = (403, "budget_exhausted")


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda each: each(), calls))


def test_calls_go_until_the_budget_is_spent_and_the_refusal_says_when_it_renews(gate, origin):
    model, agent = Model(origin), gate.launch(budgeted("budget = 300 tokens/month, 1 USD"))
    assert [call(agent).status for _ in range(2)] == [200, 200]
    refused = call(agent)
    assert (refused.refusal, refused.headers["X-Should-Retry"], model.spent) == (EXHAUSTED, "false", 300)
    renewal = (datetime.now(timezone.utc).replace(day=1) + timedelta(32)).strftime("%Y-%m-01T00:00:00.000Z")
    assert f"300 tokens/month for sandbox 'agent', which renews at {renewal}" in refused.json()["detail"]
    assert [(each["spent"], each["left"], each["renews"]) for each in budgets(agent)] == [
        (300, 0, renewal), (0.0033, 0.9967, None)]
    assert agent.call().status == call(agent, MESSAGES + "/count_tokens").status == 200
    assert call(gate.sandbox("neighbour")).status == 200


def test_a_budget_renews_with_its_period(gate, origin):
    Model(origin)
    agent = gate.launch(budgeted("budget = 1 tokens/2s"))
    wait_for(lambda: call(agent).refusal == EXHAUSTED, "the budget to be spent")
    wait_for(lambda: call(agent).status == 200, "the next period")


def test_a_credentials_budget_is_shared_or_each_owners(gate, origin):
    Model(origin)
    first = gate.launch(budgeted(credential="budget = 0.001 USD"))
    assert (call(first).status, call(gate.sandbox("second")).refusal) == (200, EXHAUSTED)
    gate.reload(budgeted(credential="budget = 100 tokens\nper_owner = yes"))
    for owner in ["ann", "bob"]:
        gate.add_secret("api", "--owner", owner)
    agents = [gate.sandbox(f"{owner}{i}", "--owner", owner) for i, owner in enumerate(["ann", "ann", "bob"])]
    assert [call(agent).status for agent in agents] == [200, 403, 200]


@pytest.mark.either_store
def test_counts_survive_a_crash_and_80_percent_is_told_once(gate, origin):
    Model(origin)
    agent = gate.launch(budgeted("budget = 370 tokens"))
    assert [call(agent).status for _ in range(2)] == [200, 200]
    [alarm] = wait_for(lambda: gate.audit.lines(code="budget_low"), "the alarm")
    assert alarm["detail"] == "sandbox 'agent' has spent 300 tokens of its budget of 370 tokens"
    gate.crash_and_restart()
    assert [call(agent).status for _ in range(2)] == [200, 403]
    gate.restart()
    assert (budgets(agent)[0]["spent"], len(gate.audit.lines(code="budget_low"))) == (450, 1)


def test_parallel_calls_overshoot_by_one_at_most_and_none_is_refused_early(gate, origin):
    model, agent = Model(origin), gate.launch(budgeted("budget = 10k tokens"), workers=2)
    statuses = at_once([lambda: call(agent, max_tokens=950).status] * 30)
    assert (statuses.count(200), statuses.count(403), model.spent) == (10, 20, 10000)


def test_fifty_calls_over_three_nodes_overshoot_by_one_call_for_each_at_most(fleet, origin):
    model, nodes = Model(origin), fleet.launch(budgeted(credential="budget = 20k tokens"), count=3)
    agent = nodes[0].sandbox()
    agents = [through(nodes[i % 3], agent) for i in range(50)]
    outcomes = at_once([lambda each=each: call(each, max_tokens=950).refusal for each in agents])
    assert set(outcomes) == {None, EXHAUSTED} and 20000 <= model.spent < 20000 + 3 * 1000
    for node in nodes:
        wait_for(lambda: budgets(through(node, agent))[0]["spent"] == model.spent,
                 f"node {node.name}'s count")


def test_an_ordinary_call_does_not_wait_for_the_database(fleet, origin):
    Model(origin)
    [node] = fleet.launch(budgeted("budget = 1m tokens"), count=1, lease="30s")
    agent = node.sandbox()
    assert call(agent).status == 200
    node.cable.cut()
    assert [call(agent).status for _ in range(20)] == [200] * 20


def test_what_a_dead_node_had_set_aside_goes_to_the_others(fleet, origin):
    model, (a, b) = Model(origin), fleet.launch(budgeted("budget = 3000 tokens"), lease="1s")
    agent = a.sandbox()
    assert budgets(agent)[0]["left"] == 3000
    a.kill()
    while call(through(b, agent)).status == 200:
        pass
    assert model.spent == 3000


@pytest.mark.parametrize("path, fields", [
    ("/v1/messages", {}), ("/v1/messages", {"stream": "false"}), ("/upstream/messages", {})])
def test_a_call_that_is_cut_before_its_answer_is_charged_its_limit(gate, origin, path, fields):
    model, agent = Model(origin), gate.launch(budgeted("budget = 5000 tokens"))
    model.is_open.clear()
    body = json.dumps({"model": "small", "max_tokens": 5000, **fields}).encode()
    origin.on("/upstream/messages", lambda request: model.is_open.wait())
    tunnel = agent.tunnel()
    tunnel.send(head(f"POST {path} HTTP/1.1", {"Host": "api.test", **JSON, "Content-Length": len(body)})
                + body)
    wait_for(lambda: origin.requests, "the call")
    tunnel.reset()
    assert call(agent).refusal == EXHAUSTED
    model.is_open.set()


def test_a_call_that_fails_or_is_never_sent_costs_nothing(gate, origin):
    agent = gate.launch(budgeted("budget = 10 tokens", rule="rate = 2/h"))
    origin.on("/v1/messages", lambda request: request.reply("{}", 529))
    assert [call(agent).status for _ in range(4)] == [529, 529, 429, 429]
    assert budgets(agent)[0]["spent"] == 0


def test_a_call_whose_cost_cannot_be_known_is_refused(gate, origin):
    agent = gate.launch(budgeted("budget = 5 USD"))
    for path, fields, code in [
        ("/v1/messages/batches", {}, "uncountable_call"), ("/v1/%62atches/", {}, "uncountable_call"),
        ("/v1/models/small:batchGenerateContent", {}, "uncountable_call"),
        ("/v1/models/small:generateContent?fields=candidates", {}, "uncountable_call"),
        ("/v1/messages?model=small", {"model": "large"}, "uncountable_call"),
        ("/v1/responses", {"background": True}, "uncountable_call"),
        ("/v1/messages", {"model": None}, "uncountable_call"),
        ("/v1/messages", {"Model": "x"}, "uncountable_call"),
        ("/v1/chat/completions", {"n": "many"}, "uncountable_call"),
        ("/v1/messages", {"model": "large"}, "no_price"),
        ("/v1/models/large:generateContent", {}, "no_price"),
        ("/v1/mod%65ls//large:generateContent", {}, "no_price"),
        ("/v1/messages;/models/small", {"model": "large"}, "uncountable_call"),
        ("/v1/messages;/count_tokens", {"model": "large"}, "no_price"),
        ("/v1/responses", {"service_tier": "priority"}, "no_price"),
    ]:
        assert call(agent, "https://api.test" + path, **fields).refusal == (403, code), (path, fields)
    packed = {**JSON, "Content-Encoding": "gzip"}
    assert agent.post(MESSAGES, packed, gzip.compress(b'{"model": "large"}')).refusal == (403, "no_price")
    assert call(agent, model="large", system="x" * (4 << 20)).refusal == (403, "no_price")
    assert agent.post(MESSAGES, {"Content-Type": "text/plain"}, "{}").refusal == (403, "uncountable_call")
    assert origin.requests == []


def test_a_call_is_counted_if_any_reading_of_its_path_is(gate, origin):
    rest = "[rule rest]\nhost = api.test\ncredential = api\n"
    policy = budgeted("budget = 5 USD", rule="path = /v1/messages")
    agent = gate.launch(policy.replace("rules = api", "rules = api, rest") + rest)
    assert call(agent, "https://api.test/other", model="large").status == 200
    for path in ["/v1/messages;x", "/v1//messages"]:
        assert call(agent, "https://api.test" + path, model="large").refusal == (403, "no_price"), path


def test_a_rule_of_ones_own_does_not_hide_a_login_from_the_budget(gate, origin):
    gate.hosts["chatgpt.com"] = origin.address
    agent = gate.launch(budgeted("budget = 5 USD").replace("rules = api", "rules = api, site, openai.login")
                        + "[service openai]\n[rule site]\nhost = chatgpt.com\n")
    refused = agent.post("https://chatgpt.com/backend-api/codex/responses", JSON, '{"model": "large"}')
    assert refused.refusal == (403, "no_price")
    gate.reload(budgeted("budget = 5 USD\ndefault = log").replace("rules = api", "rules = api, openai.login")
                + "[service openai]\n")
    assert agent.post("https://chatgpt.com/v1/batches", JSON, "{}").refusal == (403, "uncountable_call")


def test_a_budget_that_is_mistyped_or_would_count_nothing_is_an_error(gate):
    for policy, words in [
        (budgeted("budget = 2,500 tokens"), "without commas"),
        (budgeted("budget = 20 EUR/d"), "is not a budget"),
        (budgeted("budget = 1.5 tokens"), "is not a budget"),
        (budgeted("budget = 1 USD/d, $2/24h"), "same unit and period"),
        (API + "[profile default]\nrules = api\nbudget = 5 USD", "none of its rules is counted"),
    ]:
        gate.write_policy(policy)
        assert words in gate.cli("check", status=2).stderr


FREE = """
    /v1/messages/count_tokens /v1/messages/batches/b1/cancel /v1/files /v1/skills/s1 /v1/conversations/c1
    /openai/v1/vector_stores/v1 /v1/vector_stores/v1/files/f1 /v1/chat/completions/chatcmpl-1
    /upload/v1beta/files /v1/fine_tuning/jobs/j1/pause /v1beta/fileSearchStores
    /v1/publishers/google/models/veo:fetchPredictOperation
    /model/arn%3Aaws%3Abedrock%3Aprofile%2Fa1/count-tokens /acme/app.git/git-upload-pack /api/repos/create
    /acme/app.git/info/lfs/objects/batch /api/models/acme/app/commit/refs%2Fpr%2F1 /v1/xorbs/default/a1"""
IMPOSSIBLE = """
    /v1/batches /v1/videos/edits /v1/fine_tuning/jobs/j1/resume /v1/vector_stores/v1/files /v1/containers
    /openai/v1/vector_stores/v1/search /v1beta/fileSearchStores/s1:importFile /v1beta/cachedContents
    /async-invoke /guardrail/g1/version/1/apply"""
COUNTED = """
    /v1/messages /v1/responses/compact /v1/completions /v1/images/edits /v1/audio/speech /v1/decisions
    /api/v1/rerank /v1beta/interactions /v1beta/models/small:predict /model/small/invoke
    /model/small/a1/converse /openai/deployments/small/embeddings
    /hf-inference/models/small/a1/pipeline/feature-extraction /v1/conversations/c1%2Fmessages"""


def test_the_posts_of_the_model_presets_are_free_counted_or_impossible_to_count(gate, origin):
    agent = gate.launch(budgeted("budget = 0 tokens"))
    for paths, expected in [(FREE, None), (IMPOSSIBLE, (403, "uncountable_call")), (COUNTED, EXHAUSTED)]:
        found = {path: call(agent, "https://api.test" + path).refusal for path in paths.split()}
        assert found == dict.fromkeys(paths.split(), expected)
