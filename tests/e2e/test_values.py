"""Variables in rules and services, filled by --set."""

import pytest

from harness.rules import rule

API = "https://api.test"
GITHUB = "[service github]\ngraphql = no\nrepo = {repo}\n[profile default]\nrules = github.*\n"


def outcome(gate, url, *values, method="GET", flags=()):
    verdict = gate.explain(method, url, *flags, *[f"--set={value}" for value in values])
    return verdict["code"] or verdict["decision"]


@pytest.mark.parametrize("key, condition, request_lines", [
    ("path", "/a/{v}/**", "request = GET https://api.test/a/VALUE/x"),
    ("path", "/**/x-{v}.json", "request = GET https://api.test/a/b/x-VALUE.json"),
    ("query", "team={v}", "request = GET https://api.test/?team=VALUE"),
    ("header", "X-Team in {v}", "request = GET https://api.test/\nheader = X-Team: VALUE"),
    ("json", "/team in {v}", 'request = POST https://api.test/\nbody = {"team": "VALUE"}'),
    ("form", "team in {v}", "request = POST https://api.test/\nbody = team=VALUE"),
    ("mail_to", "*@{v}.test", "request = POST https://api.test/\nbody = file:VALUE.eml"),
    ("git_ref", "refs/heads/{v}/*",
     "request = POST https://api.test/r/git-receive-pack\npush = refs/heads/VALUE/x"),
    ("graphql", "mutation:{v}", 'request = POST https://api.test/\nbody = {"query": "mutation { VALUE }"}'),
    ("mcp_tool", "{v}_*", 'request = POST https://api.test/mcp\n'
     'body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "VALUE_get"}}'),
])
def test_each_condition_is_filled_in_allow_and_deny_rules(gate, key, condition, request_lines):
    policy = (rule("yes", f"{key} = {condition}")
              + rule("no", f"{key} = {condition}", "action = deny")
              + rule("rest") + "[profile default]\nrules = yes\n[profile but]\nrules = no, rest\n")
    for profile, sent, expected in [("default", "ann", "allow"), ("default", "ann2", "deny"),
                                    ("but", "ann", "deny\nrule = no"), ("but", "ann2", "allow")]:
        (gate.home / f"{sent}.eml").write_text(f"To: x@{sent}.test\r\nSubject: s\r\n\r\ntext\r\n")
        policy += (f"[test {profile}-{sent}]\nprofile = {profile}\nset = v=ann\nexpect = {expected}\n"
                   + request_lines.replace("VALUE", sent) + "\n")
    gate.write_policy(policy)
    assert gate.json("test")["passed"] == 4


def test_a_host_takes_only_a_name(gate):
    gate.write_policy(rule("r", host="fixed.test, {t}.api.test, other.test")
                      + rule("ssh", "action = tunnel", host="{t}.ssh.test:22"))
    for url, expected in [("https://ann.api.test/", "allow"), ("https://bob.api.test/", "no_rule"),
                          ("https://x.ann.api.test/", "no_rule"), ("https://ann.api.test:444/", "no_rule"),
                          ("https://other.test/", "allow"), ("https://ann.ssh.test:22/", "tunnel"),
                          ("https://bob.ssh.test:22/", "no_rule")]:
        assert outcome(gate, url, "t=Ann") == expected, url
    gate.write_policy(rule("r", host="{t}"))
    assert outcome(gate, API, "t=api.test") == "allow"
    for value in ["api.test:443", "192.0.2.1", "192.0.2.0/24", "a@api.test", "a..test"]:
        verdict = gate.explain("GET", API, "--set", f"t={value}")
        assert (verdict["code"], verdict["detail"]) == ("denied", f"--set t: '{value}' is no host name")


@pytest.mark.parametrize("assignment", [
    "v=*", "v=a%2Fb", "v=a;b", "v=a,b", "v={w}", "v=a b", "v=a\nw=b", "v=a\\b", "v=", "v=.",
    "v=a/../b", "v=a//b", "v=/a", "v=a/", "v=é", "v=" + "a" * 257, "v", "=a", "1=a"])
def test_a_value_is_plain_text(gate, assignment):
    gate.write_policy(rule("r", "path = /{v}"))
    assert "--set" in gate.cli("explain", "GET", API, "--set", assignment, status=2).stderr


def test_missing_repeated_and_mistyped_values(gate):
    gate.write_policy(rule("all") + rule("r", "path = /{repo}", "action = deny")
                      + "[test forgot]\nrequest = GET https://api.test/a\nexpect = deny\n")
    verdict = gate.explain("GET", API)
    assert (verdict["code"], verdict["detail"]) == ("denied", "profile 'default' needs --set repo=VALUE")
    assert "needs --set repo" in gate.cli("test", status=1).stdout
    assert "nearest is 'repo'" in gate.cli("explain", "GET", API, "--set=rpo=a", status=2).stderr
    assert "twice" in gate.cli("explain", "GET", API, "--set=repo=a", "--set=repo=b", status=2).stderr


def test_one_owners_repository_is_not_anothers(gate):
    gate.write_policy(GITHUB)
    for repo, expected in [("alice/app", "allow"), ("alice/app2", "no_rule"), ("alice-2/app", "no_rule"),
                           ("alice/app.git2", "no_rule"), ("alice/app%2Fissues", "ambiguous_path")]:
        url = f"https://api.github.com/repos/{repo}/issues"
        assert outcome(gate, url, "repo=alice/app") == expected, repo
    clone = "https://github.com/alice/app.git/info/refs?service=git-upload-pack"
    assert outcome(gate, clone, "repo=alice/app") == "allow"
    assert outcome(gate, clone, "repo=alice/ap") == "no_rule"
    for value in ["alice", "alice/app.git", "alice/app.GIT", "alice/app.wiki", "alice/app/issues"]:
        assert "is no value of 'repo'" in gate.explain("GET", clone, "--set", f"repo={value}")["detail"]


def test_an_encoded_value_is_judged_under_every_reading(gate):
    gate.write_policy("[service gitlab]\nrepo = acme/{repo}\n[profile default]\nrules = gitlab\n")
    for project, expected in [("acme%2Fa%2fb", "allow"), ("acme%2Fa%2Fc", "no_rule"),
                              ("acme%2Fa/b", "no_rule"), ("acme/a/b", "no_rule")]:
        assert outcome(gate, f"https://gitlab.com/api/v4/projects/{project}/issues", "repo=a/b") == expected


@pytest.mark.parametrize("preset, lines, values", [
    ("github", "repo = {a}/{b}\nbranch = {a}/*", "a=x b=y"), ("gitlab", "repo = {a}\nbranch = {a}", "a=x/y"),
    ("gmail", "to = {a}", "a=x@y.test"), ("huggingface", "repo = {a}", "a=x/y"),
    ("sentry", "org = {a}", "a=x"),
    ("package-registry", "host = {a}\npath = /{b}/**", "a=x.test b=y"), ("slack", "channel = {a}", "a=C1"),
    ("salesforce", "host = x.test\nobject = {a}", "a=Lead")])
def test_presets_take_variables(gate, preset, lines, values):
    gate.write_policy(f"[service {preset}]\n{lines}\n[profile default]\nrules = {preset}.*\n")
    assert outcome(gate, API, *values.split()) == "no_rule"
    assert outcome(gate, API) == "denied"


@pytest.mark.parametrize("policy, message", [
    ("[credential c]\nhost = {t}.test\n", "same for every sandbox"),
    ("[service aws-s3]\nbucket = {b}\n", "same for every sandbox"),
    ("[service github]\nlogin = app\napp_id = 1\ninstallation_id = 1\nrepo = {r}\n", "'repositories'"),
    ("[service github]\ngraphql = {g}\n", "for each choice"),
    (rule("r", "path = /{t}/token", "capture = /token"), "captures tokens"),
    (rule("r", "method = {m}"), "cannot be filled in 'method'"),
    (rule("r", "query = {n}=1"), "name of a query parameter"),
    (rule("r", "json = /{n} present"), "name of a field"),
    (rule("r", "path = /a;v={v}"), "cannot follow a ;"),
    (rule("r", "path = /" + "{v}" * 9), "for each variable"),
    (rule("r", host="api.test:{port}"), "not for a scheme, a port"),
    (rule("r", "impact = Posts to {channel}"), "is not a field"),
    (rule("r", "path = /{v}") + "[profile default]\nrules = r\nset = V={v}\n", "cannot be filled in 'set'"),
    (rule("r", "path = /a") + rule("t", "action = tunnel", host="{h}"), "any name that it could make"),
])
def test_a_variable_that_cannot_be_filled_is_an_error(gate, policy, message):
    gate.write_policy(policy)
    done = gate.cli("check", status=None)
    assert done.returncode != 0 and message in done.output


def test_other_braces_stand_for_themselves(gate):
    gate.write_policy(rule("r", "path = /%7Bv%7D/{v}", 'header = X in {}, {{v}}, ${v}, {v:literal}, {a:1}',
                           "impact = Reads {v}", "audience = {v}"))
    for text, expected in [("{}", "allow"), ("{{v}}", "allow"), ("${v}", "allow"), ("{v}", "allow"),
                           ("{a:1}", "allow"), ("a", "no_rule")]:
        assert outcome(gate, f"{API}/%7Bv%7D/a", "v=a", flags=["--header", f"X: {text}"]) == expected
    assert outcome(gate, f"{API}/a/a", "v=a", flags=["--header", "X: {}"]) == "no_rule"


@pytest.mark.parametrize("first, second, is_shadowed", [
    ("api.test /a/*", "api.test /a/{v}", False), ("api.test /a/{v}", "api.test /a/{w}", False),
    ("api.test /a/{v}", "api.test /a/x", False), ("{v}.api.test /**", "x.api.test /a", False),
    ("{v}.api.test /**", "{w}.api.test /a", False), ("{v}.github.io /a", "api.test /a", False),
    ("api.test /a/**", "api.test /a/{v}", True), ("api.test /{v}/**", "api.test /{v}/a", True),
    ("*.api.test /**", "{v}.api.test /a", True), ("{v}.api.test /**", "{v}.api.test /a", True)])
def test_a_rule_is_shadowed_only_if_it_is_for_all_values(gate, first, second, is_shadowed):
    gate.write_policy("".join(rule(name, f"path = {each.split()[1]}", host=each.split()[0])
                              for name, each in [("one", first), ("two", second)]))
    output = gate.cli("check").output
    assert ("is shadowed" in output) == is_shadowed and "public suffix" not in output


def test_a_reload_can_bring_a_need_that_diff_and_learn_do_not_guess_at(gate):
    agent = gate.launch(rule("r", "path = /a"))
    agent.get(f"{API}/a")
    agent.get(f"{API}/b")
    gate.reload(rule("r", "path = /a, /{v}"), "--force")
    assert agent.get(f"{API}/a").status == 403
    assert "needs --set v" in gate.explain("GET", f"{API}/a", "--sandbox", "agent")["detail"]
    report = gate.json("diff", gate.policy_file)
    assert report["unchanged"] == 0 and {each["missing"] for each in report["unjudged"]} == {"values"}
    learned = gate.json("learn")
    assert (learned["rules"], learned["unjudged"]) == ([], [{"missing": "values", "count": 1}])
