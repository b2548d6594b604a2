"""Conditions below a GraphQL request's root, as the github preset uses them for `repo`."""

import json
from urllib.parse import quote

import pytest

from harness.bodies import JSON
from harness.github import answer_graphql
from harness.judging import NO_RULE, SENT, UNREADABLE, Judge
from harness.rules import body_flag, profile, rule

URL = "https://api.github.com/graphql"
APP = 'repository(owner: "acme", name: "app")'
BY_NAME = 'query($n: String%s) { repository(owner: "acme", name: $n) { description } }'


def policy(repo="acme/app, acme/lib-*", more=""):
    return f"[service github]\nrepo = {repo}\n" + profile("default", "rules = github.*", more)


def gql(query, **variables):
    return json.dumps({"query": query, "variables": variables})


def search(text, kind="ISSUE"):
    return gql("query($q: String!) { search(query: $q, type: %s) { nodes { body } } }" % kind, q=text)


def comment(subject, body="Hello"):
    return gql("mutation($i: AddCommentInput!) { addComment(input: $i) { clientMutationId } }",
               i={"subjectId": subject, "body": body})


@pytest.fixture
def start(gate, origin):
    gate.hosts["api.github.com"] = origin.address

    def launch(text):
        agent = gate.launch(text)
        gate.add_secret("github")
        return Judge(agent, origin, URL)
    return launch


def test_a_repository_is_judged_by_its_arguments_variables_and_defaults(start):
    judge = start(policy())
    judge.expect(SENT, gql("{ %s { description } }" % APP), gql(BY_NAME % "", n="lib-json"),
                 gql(BY_NAME % ' = "app"'), gql(BY_NAME % ' = "payroll"', n="app"),
                 gql('{ viewer { login } rateLimit { cost } __type(name: "Issue") { fields { name } } }'))
    judge.expect(NO_RULE, gql(BY_NAME % "", n="payroll"), gql(BY_NAME % ' = "payroll"'), gql(BY_NAME % ""),
                 gql(BY_NAME % ' = "app"', n="payroll"), gql(BY_NAME % "", n="lib-a/../payroll"),
                 gql(BY_NAME % "", n=["app", "payroll"]), gql(BY_NAME % "", n={"a": "app"}),
                 gql('{ repository(owner: "acme", name: "app", name: "payroll") { id } }'),
                 gql('{ repository(owner: "acme", name: """lib-a""") { id } }'),
                 gql('{ repository(owner: "acme", name: "lib-\\u002f") { id } }'),
                 gql('{ a: %s { id } b: repository(owner: "acme", name: "payroll") { id } }' % APP),
                 gql('{ ...F } fragment F on Query { viewer: repository(owner: "x", name: "app") { id } }'),
                 gql("query A { viewer { login } } " + BY_NAME % "", n="payroll"),
                 f"[{gql(BY_NAME % '', n='app')}, {gql(BY_NAME % '', n='payroll')}]")
    judge.expect(UNREADABLE, gql(BY_NAME % ' = "payroll"', n=None), gql(BY_NAME % ', $n: String = "app"'),
                 json.dumps({"query": BY_NAME % ' = "app"', "variables": '{"n": "payroll"}'}),
                 gql(BY_NAME % "", n="app").replace('"n": "app"', '"n": "app", "n": "payroll"'))
    judge.expect(UNREADABLE, gql(BY_NAME % ' = "app"'), query="?variables[n]=payroll")
    for name, outcome in ("app", SENT), ("payroll", NO_RULE):
        judge.expect(outcome, None, method="GET", query="?query=" + quote(BY_NAME % f' = "{name}"'))


def test_no_field_leads_to_another_repository(start):
    judge = start(policy())
    inside = ["parent { issues { totalCount } }", "parent { object(expression: \"HEAD:a\") { id } }",
              "owner { repositories { nodes { name } } }", "forks { nodes { description } }",
              "owner { ... on User { issues { nodes { body } } } }", "addedNextYear { body }",
              "issues: owner { issues { nodes { body } } }",
              "pullRequest(number: 1) { headRef { target { oid } } }",
              "issue(number: 1) { parent { body } }", "issue(number: 1) { timelineItems { totalCount } }",
              "issueType(name: \"Bug\") { issues { nodes { body } } }"]
    judge.expect(NO_RULE, *(gql("{ %s { %s } }" % (APP, each)) for each in inside),
                 gql("{ %s { ...F owner { ...F } } } fragment F on X { issues { nodes { body } } }" % APP),
                 gql("{ viewer { repositories { nodes { name } } } }"),
                 gql('{ resource(url: "/a/b") { url } }'),
                 gql('{ organization(login: "acme") { repository(name: "payroll") { id } } }'),
                 gql("{ relay { %s { id } } }" % APP))
    told = judge.agent.post(URL, JSON, gql("{ viewer { gists { totalCount } } }")).body.decode()
    assert "account.gists" in told and "graphql_field" in told


def test_a_search_must_stay_within_the_repositories(start):
    judge = start(policy())
    judge.expect(SENT, *map(search, [
        "repo:acme/app", "( not found ) label:bug repo:acme/app type:pr",
        "repo:acme/app repo:acme/lib-a crash",
        'label:"help wanted",bug repo:acme/app "error: org:x"', "repo:acme/app -label:bug don't"]))
    judge.expect(NO_RULE, search("repo:acme/app", "USER"), *map(search, [
        "crash", "repo:acme/payroll", "repo:acme/app repo:acme/payroll",
        "repo:acme/app REPO:acme/payroll", "repo:acme/app org:acme",
        "repo:acme/app (user:ann)", "repo:acme/app OR is:open",
        "a or repo:acme/app", "NOT repo:acme/app", "-repo:acme/app", "- repo:acme/app",
        "-( repo:acme/app )", "-label: repo:acme/app",
        '-label:"a repo:acme/app b"', "-label:'a repo:acme/app b'", 'a"b org:acme c" repo:acme/app',
        '"a\\" repo:acme/app "', "repo:acme/app label:a\u00a0org:acme", "repo:acme/app\norg:acme",
        "repo:acme/lib-a,acme/payroll", "label:a()repo:acme/app", "a ) repo:acme/app ("]))


def test_an_id_works_only_once_it_has_come_from_within_the_repositories(start, gate, origin):
    judge = start(policy())
    origin.on("/graphql", answer_graphql)
    node = 'query($id: ID!) { node(id: $id) { ... on PullRequest { title } } }'
    judge.expect(NO_RULE, comment("PR_1"), gql(node, id="PR_1"))
    assert "ask for the object's id first" in judge.agent.post(URL, JSON, comment("PR_1")).body.decode()
    judge.expect(SENT, gql("{ r: %s { parent { id } owner { id } pullRequests { nodes { id } } } }" % APP))
    judge.expect(SENT, comment("PR_1"), comment("PR_1", "long " * 20_000), gql(node, id="PR_1"))
    judge.expect(NO_RULE, comment("R_upstream"), comment("O_1"), comment(["PR_1", "PR_9"]), comment(7),
                 gql('{ nodes(ids: ["PR_1", "PR_9"]) { id } }'),
                 gql('mutation { addSubIssue(input: {issueId: "PR_1", subIssueUrl: "a"}) { __typename } }'),
                 gql('mutation { deleteNextYear(input: {name: "payroll"}) { __typename } }'),
                 gql('mutation { closeIssue(input: {issueId: "PR_1"}) { actor { gists { totalCount } } } }'))

    Judge(gate.sandbox("other"), origin, URL).expect(NO_RULE, comment("PR_1"))
    asked = *body_flag(gate, comment("PR_1")), "POST", URL
    assert gate.explain("--sandbox", "agent", *asked)["decision"] == "allow"
    gate.reload(policy(more="max_connections = 99"))
    judge.expect(SENT, comment("PR_1"))
    gate.reload(policy("acme/lib-*"))
    judge.expect(NO_RULE, comment("PR_1"))


def test_text_that_the_agent_wrote_cannot_pass_for_an_id(start, origin):
    judge = start(policy())
    planted = json.dumps({"data": {"repository": {"issue": {"id": "PR_9"}}}})
    origin.on("/graphql", lambda request: request.reply(planted, headers=JSON))
    for query in ["{ %s { issue(number: 1) { id: title } } }",
                  "{ %s { issue: issueOrPullRequest { ... on Issue { id } ... on Pull { id: body } } } }",
                  "{ %s { ... on A { issue { id } } ... on B { issue: parent { id } } } }",
                  "query A { %s { issue { id } } } query B { viewer { login } }"]:
        judge.expect(SENT, gql(query % APP))
        judge.expect(NO_RULE, comment("PR_9"))
    judge.expect(SENT, gql("{ %s { issue(number: 1) { id } } }" % APP), comment("PR_9"))


def test_a_commit_may_name_its_repository(start):
    judge = start(policy())
    for name, outcome in ("acme/app", SENT), ("acme/payroll", NO_RULE):
        judge.expect(outcome, gql(
            "mutation($i: X!) { createCommitOnBranch(input: $i) { commit { oid } } }",
            i={"branch": {"repositoryNameWithOwner": name, "branchName": "main"},
               "fileChanges": {"additions": [{"path": "a", "contents": "QUJD" * 9999}]}}))


def test_a_queued_mutation_is_sent_after_a_restart(start, gate, origin):
    judge = start(policy(more="submit = queue"))
    origin.on("/graphql", answer_graphql)
    judge.expect(SENT, gql("{ %s { pullRequest(number: 1) { id } } }" % APP))
    judge.expect(NO_RULE, comment("PR_9"))
    judge.expect("queued", comment("PR_1"))
    gate.restart()
    [item] = gate.json("pending")
    gate.cli("approve", item["id"])
    assert origin.last.body.decode() == comment("PR_1")


def test_each_sandbox_has_its_own_repository(gate, origin):
    gate.hosts["api.github.com"] = origin.address
    gate.write_policy(policy("{repo}"))
    gate.serve()
    for own, other in ("app", "payroll"), ("payroll", "app"):
        judge = Judge(gate.sandbox(own, "--set", f"repo=acme/{own}"), origin, URL)
        judge.expect(SENT, gql(BY_NAME % "", n=own), search(f"repo:acme/{own}"))
        judge.expect(NO_RULE, gql(BY_NAME % "", n=other), search(f"repo:acme/{other}"))


def test_gh_on_a_terminal_may_ask_whether_the_parent_is_private(start):
    start(policy()).expect(SENT, gql("{ %s { parent { name isPrivate } } }" % APP))


def test_fragments_that_multiply_or_loop_are_refused(start):
    doubling = "".join(f"fragment F{n} on X {{ ...F{n + 1} ...F{n + 1} }}" for n in range(15))
    start(policy()).expect(UNREADABLE,
                           gql("{ %s { ...F0 } } %s fragment F15 on X { name }" % (APP, doubling)),
                           gql("{ %s { ...F } } fragment F on X { issue { ...F } }" % APP))


def test_a_scope_that_cannot_mean_what_it_says_is_an_error(gate):
    scoped = "graphql = query", "graphql_field = query: team > team"
    for lines, hint in [(["graphql_field = query: team"], "needs 'graphql'"),
                        ([*scoped, "action = deny"], "action = allow"),
                        (["graphql = query", "graphql_field = team > team"], "TYPE: FIELD"),
                        (["graphql = query", "graphql_argument = query.team key in A"], "allows query.team"),
                        ([*scoped, "graphql_argument = query.taem key in A"], "allows query.taem"),
                        ([*scoped, "graphql_argument = query.team key not in A"], "not a condition"),
                        ([*scoped, "graphql_takes_id = team"], "TYPE.FIELD"),
                        ([*scoped, "graphql_not_id = title"], "graphql_takes_id")]:
        gate.write_policy(rule("r", *lines) + profile("default", "rules = r"))
        assert any(hint in error["message"] for error in gate.json("check", status=2)["errors"]), lines
