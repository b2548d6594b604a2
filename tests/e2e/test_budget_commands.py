"""--budget, `sandbox budget`, and where tokens and cost are shown."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from selenium.webdriver.support.ui import Select

from harness import API, wait_for
from harness.admin import Admin, new_token, open_admin
from harness.browser import PHONE
from harness.console import POLICY, sign_in
from harness.fleet import through
from harness.usage import PRICE, Model, budgeted, budgets, call

EXHAUSTED = (403, "budget_exhausted")
CURL = r"""curl -s -o /dev/null -w '%{http_code}\n' https://api.test/v1/messages \
    -H "Authorization: Bearer $API" -H 'Content-Type: application/json' \
    -d '{"model": "small", "max_tokens": 100}'"""


def table(done):
    return [re.split(r"\s{2,}", line) for line in done.stdout.splitlines()]


def test_a_sandboxs_budget_can_only_lower_its_profiles(gate, origin):
    Model(origin)
    gate.launch(budgeted("budget = 300 tokens/d"))
    agent = gate.sandbox("tight", "--budget", "100 tokens/d", "--budget", "5 USD")
    assert (call(agent).status, call(agent).refusal) == (200, EXHAUSTED)
    for flags, words in [(["301 tokens/d"], "only lower the profile's 300 tokens/d"),
                         (["5"], "is not a budget"),
                         (["1 USD", "--budget", "2 USD"], "same unit and period")]:
        assert words in gate.cli("sandbox", "create", "loose", "--budget", *flags, status=2).stderr
    assert "another" in gate.cli("sandbox", "create", "tight", "--budget", "200 tokens/d", status=1).stderr
    agent = gate.sandbox("equal", "--budget", "300 tokens/d")
    gate.reload(budgeted("budget = 200 tokens/d"))
    assert budgets(agent)[0]["limit"] == 200


def test_a_budget_that_would_count_nothing_or_has_no_prices_is_pointed_out(gate):
    gate.write_policy(API)
    assert "count nothing" in gate.cli("sandbox", "create", "a", "--budget", "5 tokens", status=2).stderr
    gate.write_policy(budgeted("budget = 5 USD", "budget = 9 USD/d").replace(PRICE, ""))
    warnings = gate.cli("check").stderr
    assert "profile 'default' needs prices" in warnings and "credential 'api' needs prices" in warnings
    assert "needs prices" in gate.cli("sandbox", "create", "a", "--budget", "1 USD", status=2).stderr
    gate.write_policy(budgeted("budget = 5 USD"))
    assert "needs prices" not in gate.cli("check").stderr


@pytest.mark.either_store
def test_a_person_sees_what_is_spent_and_raises_it(gate, origin):
    Model(origin)
    agent = gate.launch(budgeted("budget = 100 tokens/month", "budget = 5 USD"))
    question = ["explain", "--sandbox", "agent", "POST", "https://api.test/v1/messages"]
    assert "budget = 100 tokens/month, budget = 5 USD (credential api)" in gate.cli(*question).stdout
    assert gate.json("explain", *question[3:])["limits"][0] == "budget = 100 tokens/month"
    assert gate.json("explain", "POST", question[4] + "/count_tokens")["limits"] == []
    assert (call(agent).status, call(agent).refusal) == (200, EXHAUSTED)
    assert "deny (budget_exhausted)" in gate.cli(*question, status=1).stdout
    assert [row[:4] for row in table(gate.cli("sandbox", "budget", "agent"))[1:]] == [
        ["100 tokens/month", "sandbox agent", "150 tokens", "0 tokens"],
        ["5 USD", "credential api", "0.00165 USD", "5.00 USD"]]

    assert "same period" in gate.cli("sandbox", "budget", "agent", "300 tokens", status=2).stderr
    gate.cli("sandbox", "budget", "agent", "300", "tokens/month")
    assert gate.audit.lines(action="sandbox.budget", target="agent")[0]["detail"] == "300 tokens/month"
    gate.cli("sandbox", "create", "agent")
    gate.restart()
    assert (call(agent).status, call(agent).refusal) == (200, EXHAUSTED)
    gate.stop()
    assert gate.json("sandbox", "budget", "agent", "1k tokens/month")["budgets"][0]["left"] == 700


def test_an_issuer_lowers_and_reads_a_budget_and_only_an_admin_raises_it(gate):
    admin = open_admin(gate, budgeted("budget = 100 tokens"))
    issuer = Admin(gate, new_token(gate, "platform", "--role", "issuer", "--profile", "default"))
    assert issuer.post("/v1/sandboxes", name="job", budget=["101 tokens"]).status == 400
    assert issuer.post("/v1/sandboxes", name="job", budget=[7]).status == 400
    assert issuer.post("/v1/sandboxes", name="job", budget=["50 tokens"]).status == 200
    assert issuer.post("/v1/sandboxes/job/budget", amount="60 tokens").status == 403
    assert admin.post("/v1/sandboxes/job/budget", amount="500 tokens").status == 200
    assert issuer.get("/v1/sandboxes/job/budget").json()["budgets"][0]["limit"] == 500
    assert issuer.get("/v1/usage").status == 403


def test_a_raise_is_in_force_on_every_node_and_wakes_a_waiting_call(fleet, origin):
    model, (a, b) = Model(origin), fleet.launch(budgeted("budget = 100 tokens"))
    agent = through(b, a.sandbox())
    model.is_open.clear()
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(call, agent) for _ in range(2)]
        wait_for(lambda: origin.requests, "the first call")
        a.cli("sandbox", "budget", "agent", "1m tokens")
        assert budgets(agent)[0]["limit"] == 1000000
        wait_for(lambda: len(origin.requests) == 2, "the second call, while the first is open")
        model.is_open.set()
        assert [each.result().status for each in calls] == [200, 200]


def test_a_run_says_what_it_used_and_how_to_go_on(laptop, origin):
    Model(origin)
    laptop.write_policy(budgeted("budget = 200 tokens/month"))
    laptop.add_secret()
    done = laptop.run("--budget", "100 tokens", "sh", "-c", f"{CURL}; {CURL}")
    assert done.stdout.split() == ["200", "403"]
    assert "model       1  small: 50 tokens in, 100 out, 0.00165 USD" in done.stderr
    assert "The budget of 100 tokens is spent: 150 tokens used.\n  Fix:  run it again" in done.stderr

    done = laptop.run("--name", "kept", "sh", "-c", f"{CURL}; {CURL}; {CURL}")
    assert "It renews in" in done.stderr and "Fix:  keygate sandbox budget kept AMOUNT" in done.stderr
    laptop.cli("sandbox", "budget", "kept", "1k tokens/month")
    done = laptop.run("--json", "--name", "kept", "sh", "-c", CURL)
    summary = json.loads(done.stderr.splitlines()[-1])
    assert (done.stdout, summary["budgets"][0]["left"]) == ("200\n", 550)
    assert [(each["name"], each["cost"]) for each in summary["usage"]["credential"]] == [("api", 0.00165)]


def test_a_run_that_rejoins_keeps_its_budget_and_its_raise(laptop, origin):
    Model(origin)
    laptop.write_policy(budgeted())
    laptop.add_secret()
    laptop.serve()
    jail = laptop.jail("--name", "job", "--budget", "100 tokens", "--budget", "1 USD")
    assert jail.sh(CURL).strip() == "200"
    laptop.cli("sandbox", "budget", "job", "200 tokens")
    laptop.restart()
    wait_for(lambda: jail.sh(f"{CURL}; true").strip() == "200", "the run to rejoin")
    assert jail.sh(CURL).strip() == "403"


def make_calls(gate):
    ann, bob = gate.sandbox("one", "--owner", "ann"), gate.sandbox("two")
    assert [call(ann).status, call(ann, model="large").status, call(bob, max_tokens=1000).status] == [200] * 3
    wait_for(lambda: len([line for line in gate.audit.lines(event="response") if "model" in line]) == 3,
             "the log")


def test_the_report_the_log_and_the_metrics_agree(gate, origin):
    Model(origin)
    admin = open_admin(gate, budgeted())
    gate.add_secret()
    make_calls(gate)
    live = admin.get("/v1/usage").json()
    for grouping, expected in {"sandbox": {"one": 200, "two": 1000}, "owner": {"ann": 200, None: 1000},
                               "credential": {"api": 1200}, "model": {"small": 1100, "large": 100}}.items():
        sums = gate.json("report", "--by", grouping)
        assert {each["name"]: each["output_tokens"] for each in sums} == expected
        assert sorted(sums, key=str) == sorted(live[grouping], key=str)
        for name, tokens in expected.items():
            series = f'{grouping}_tokens_total{{{grouping}="{name or ""}",kind="output"}}'
            assert admin.metrics()[series] == tokens
    assert admin.metrics()['credential_cost_dollars_total{credential="api"}'] == 0.0168
    assert table(gate.cli("report", "--by", "key"))[1] == ["api", "3", "0", "150", "0", "1200",
                                                           "0.0168 USD + 1 unpriced"]
    assert table(gate.cli("report", "--sandbox", "two"))[-1] == ["two", "1", "0", "50", "0", "1000",
                                                                 "0.0152 USD"]
    assert "model small, 50 tokens in, 100 out, 0.00165 USD" in gate.cli("log").stdout
    assert "--by takes" in gate.cli("report", "--by", "host", status=2).stderr


def test_an_agent_cannot_add_series_without_end_or_put_its_placeholder_in_one(gate, origin):
    Model(origin)
    admin = open_admin(gate, budgeted())
    gate.add_secret()
    agent = gate.sandbox()
    placeholder = agent.auth()["Authorization"].split()[-1]
    for name in [placeholder, *range(210)]:
        call(agent, model=f"m{name}").connection.close()
    costs = [name for name in admin.metrics() if name.startswith("model_cost")]
    assert len(costs) == 201 and placeholder not in str(costs)
    assert admin.metrics()['model_tokens_total{model="(other)",kind="output"}'] == 1100


def test_the_console_shows_usage_by_each_grouping(page, gate, origin):
    Model(origin)
    gate.reload(POLICY + PRICE + "[rule model]\nhost = api.test\ncredential = api\nusage = yes\n"
                "[profile paid]\nrules = model")
    ann = gate.sandbox("reviewer", "--profile", "paid", "--owner", "ann")
    assert [call(ann, max_tokens=90000).status, call(ann, model="large").status] == [200, 200]
    sign_in(page, gate)
    page.click("Usage")
    page.sees("reviewer", ".usage")
    assert page.texts(".usage td") == ["2", "100", "90,100", "$1.35\n1 with no price"]
    for grouping, names in {"owner": ["ann"], "credential": ["api"], "model": ["small", "large"]}.items():
        Select(page.find("select")).select_by_value(grouping)
        assert page.texts(".usage tbody th") == names
    page.resize(PHONE)
    assert not page.overflowing() and page.errors() == []
