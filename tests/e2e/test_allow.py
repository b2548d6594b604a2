"""`allow` and `explain ID`: from a refusal to its cause, and to the rule that it lacks."""

import json
import re
import subprocess

import pytest

from harness import API, PATIENCE, api_with, bearer
from harness.bodies import JSON
from harness.githost import GitHost
from harness.rules import post_json, profile, rule

SERVICES = "[service anthropic]\n[service github]\n" + profile("default", "rules = anthropic, github.read")
WEB_SEARCH = {"model": "m", "messages": [], "tools": [{"type": "web_search_20250305", "name": "web_search"}]}


def refused(response):
    assert response.status == 403
    return response.json()["request_id"]


def fails(gate, *arguments):
    """What a failed `allow` says. It must leave the policy as it was."""
    before = gate.policy_file.read_bytes()
    said = gate.cli("allow", *arguments, status=1).output
    assert gate.policy_file.read_bytes() == before
    return said


@pytest.fixture
def coder(gate, origin):
    gate.hosts.update(dict.fromkeys(["api.anthropic.com", "github.com", "api.github.com"], origin.address))
    gate.launch(SERVICES)
    gate.add_secret("github")
    return gate.sandbox("coder")


def test_a_host_can_be_read_at_once_and_with_no_key(gate):
    agent = gate.launch()
    assert agent.get("https://other.test/a").refusal == (403, "no_rule")
    said = gate.cli("allow", "Other.Test").stdout
    assert "host = other.test" in said and "no stored key" in said and "carry data out" in said
    assert [agent.request(method, "https://other.test/b").status for method in ["GET", "HEAD", "POST"]] == [
        200, 200, 403]
    assert agent.get("https://other.test/", agent.auth()).refusal == (403, "credential_not_allowed")
    before = gate.policy_file.read_text()
    assert "already" in gate.cli("allow", "https://other.test/").stdout
    assert gate.policy_file.read_text() == before


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["", "end"])
def test_the_file_keeps_every_byte_that_it_had(gate, end, last):
    head = f"\ufeff; caf\u00e9{end}[profile default] ; mine{end}  rules=a   # first{end}"
    tail = f"default = deny{end}{end}[rule a]{end}host = api.test" + (end if last else "")
    real = gate.folder / "dotfile.ini"
    real.write_bytes((head + tail).encode())
    real.chmod(0o640)
    gate.policy_file.unlink()
    gate.policy_file.symlink_to(real)
    assert "next start" in gate.cli("allow", "other.test").stdout
    added = end.join(["", "[rule other-test]", "host = other.test", "method = GET, HEAD", ""])
    assert real.read_bytes().decode() == f"{head}rules = other-test{end}{tail.removesuffix(end)}{end}{added}"
    assert gate.policy_file.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    gate.policy_file.unlink()


def test_a_profile_in_an_included_file_is_edited_there(gate):
    team = gate.home / "team.ini"
    team.write_text(profile("team", "default = deny"))
    agent = gate.launch(include="team.ini")
    member = gate.sandbox("member", "--profile", "team")
    gate.cli("allow", "other.test", "--profile", "team")
    assert (member.get("https://other.test/").status, agent.get("https://other.test/").status) == (200, 403)
    assert team.read_text() == "[profile team]\nrules = other-test\ndefault = deny\n"


def test_several_at_once_all_take_effect(gate):
    gate.launch()
    runs = [subprocess.Popen(gate.command("allow", f"h{n}.test"), env=gate.env, stdout=subprocess.DEVNULL,
                             stderr=subprocess.DEVNULL) for n in range(4)]
    assert [run.wait(3 * PATIENCE) for run in runs] == [0] * 4
    assert {gate.explain("GET", f"https://h{n}.test/")["decision"] for n in range(4)} == {"allow"}


def test_it_can_lapse_for_a_host_and_for_a_group(gate, coder):
    gate.cli("allow", "other.test", "--for", "1h")
    gate.cli("allow", "github.draft", "--for", "1h", "--yes")
    pulls = ("POST", "https://api.github.com/repos/acme/app/pulls")
    assert coder.get("https://other.test/").status == 200 and coder.request(*pulls, body=b"").status == 200
    [until
     ] = {line.split()[-1]
          for line in gate.policy_file.read_text().splitlines() if "draft until" in line}
    gate.policy_file.write_text(gate.policy_file.read_text().replace(until[:4] + "-", "2001-"))
    gate.cli("reload")
    assert coder.get("https://other.test/").status == 403 and coder.request(*pulls, body=b"").status == 403
    assert "has lapsed" in coder.get("https://other.test/").json()["detail"]
    assert coder.get("https://api.github.com/user").status == 200
    gate.cli("allow", "other.test")
    assert coder.get("https://other.test/").status == 200


def test_it_lifts_no_deny(gate):
    agent = gate.launch(API + rule("never", "action = deny", "reason = Not this one", host="denied.test"))
    assert "'never' denies" in fails(gate, "denied.test")
    assert "Not this one" in fails(gate, refused(agent.get("https://denied.test/")))
    request = refused(agent.get("https://other.test/"))
    gate.reload(API + rule("later", "action = deny", "path = /", host="other.test"))
    assert "'later' denies" in fails(gate, request)


@pytest.mark.parametrize("target", ["*", "a b", "other.test/path", "x.test\n[rule y]", "pipp", "0" * 16])
def test_what_is_no_target_changes_nothing(gate, target):
    assert fails(gate, target)


def test_a_policy_that_it_cannot_write_gets_the_lines_printed(laptop):
    laptop.open()
    laptop.policy_file.chmod(0o444)
    assert "[rule other-test]\nhost = other.test" in fails(laptop, "other.test")
    laptop.policy_file.chmod(0o644)
    laptop.policy_file.write_bytes(laptop.policy_file.read_text().encode("utf-16"))
    assert "rules = other-test" in fails(laptop, "other.test")


def test_an_edit_that_the_server_refuses_is_taken_back(gate):
    roots = gate.folder / "roots.pem"
    roots.write_bytes(gate.settings["upstream_ca"].read_bytes())
    gate.launch(upstream_ca=roots)
    roots.write_text("no certificate")
    before = gate.policy_file.read_bytes()
    assert "taken back" in gate.cli("allow", "other.test", status=2).stderr
    assert gate.policy_file.read_bytes() == before


def test_a_request_gets_a_rule_for_its_like_alone(gate):
    agent = gate.launch()
    response = agent.post("https://other.test/orders/4711/notes")
    assert f"`keygate allow {refused(response)}`" in response.json()["detail"]
    gate.cli("allow", refused(response))
    assert [agent.post(f"https://other.test/orders/{path}").status
            for path in ["12/notes", "12", "12/x"]] == [200, 403, 403]


@pytest.mark.parametrize("path",
                         ["/a,/**", "/a%0Acredential=api", "/{x}/**", '/a";x', "/%2A%2A", "/a%20%23b"])
def test_a_requests_text_never_becomes_syntax(gate, path):
    agent = gate.launch()
    gate.cli("allow", refused(agent.post(f"https://other.test{path}")), status=None)
    gate.cli("check")
    assert agent.post("https://other.test/some/other/place").status == 403
    assert gate.policy_file.read_text().count("credential =") == 1


def test_a_key_is_added_only_after_a_yes(laptop, origin):
    laptop.open(api_with(rule="method = GET"))
    agent = laptop.sandbox()
    request = refused(agent.post("https://api.test/notes", agent.auth()))
    assert "--yes" in fails(laptop, request)
    for answer, status in [("", 403), ("y", 200)]:
        with laptop.terminal(laptop.program, "allow", request) as terminal:
            terminal.expect(r"credential = api.*the key of api.*\[y/N\]")
            terminal.type(f"{answer}\n")
            terminal.wait()
        assert agent.post("https://api.test/notes", agent.auth()).status == status
    assert origin.last.holds(laptop.keys["api"])


def test_a_key_is_never_sent_beyond_its_hosts(gate):
    agent = gate.launch()
    assert "still be refused" in fails(gate, refused(agent.get("https://other.test/", agent.auth())), "--yes")


def test_with_no_argument_it_lists_refusals_to_pick_from(laptop):
    laptop.open()
    agent = laptop.sandbox()
    assert "nothing was refused" in laptop.cli("allow").stdout
    for path in ["first", "second", "second"]:
        agent.get(f"https://other.test/{path}")
    assert [line["path"] for line in laptop.json("allow")] == ["/second", "/first"]
    with laptop.terminal(laptop.program, "allow") as terminal:
        terminal.expect("Allow which")
        terminal.type("2\n")
        assert terminal.wait() == 0
    assert agent.get("https://other.test/first").status == 200
    assert [line["path"] for line in laptop.json("allow")] == ["/second"]


def test_a_push_gets_its_group_and_another_ref_a_rule_of_its_own(gate, origin, coder):
    host = GitHost(origin, gate.folder / "host", gate.keys["github"], "acme/app.git", "x-access-token")
    host.start_main()
    coder.run("git", "clone", "https://github.com/acme/app.git", ".")

    def push(ref, status):
        return coder.run("git", "push", "origin", f"origin/main:refs/heads/{ref}", status=status).stderr

    told = push("agent/x", 128)
    assert "github.draft" in told and "refs/heads/agent/*" in told
    assert "rules = github.draft" in gate.cli("allow", gate.audit.last(code="no_rule")["id"], "--yes").stdout
    push("agent/x", 0)

    assert "the ref 'refs/heads/release'" in push("release", 1)
    said = gate.cli("allow", gate.audit.last(code="no_rule")["id"], "--yes").stdout
    assert "git_ref = refs/heads/release\n" in said and "cannot be undone" in said
    push("release", 0)
    push("other", 1)
    coder.run("git", "push", "origin", ":refs/heads/release", status=1)
    assert coder.request("DELETE", "https://api.github.com/repos/acme/app").status == 403


def test_a_rule_does_not_get_round_a_condition(gate):
    agent = gate.launch(rule("post", "method = POST", "json = /text present", "json = /channel in C1"))
    response = post_json(agent, "https://api.test/", {"text": "hi", "channel": "C2"})
    assert "/channel, which is 'C2'. The nearest rule, post, needs json = /channel in C1." in response.json(
    )["detail"]
    assert "'json' of the rule 'post'" in fails(gate, refused(response))


def test_another_tool_keeps_the_other_conditions_of_its_rule(gate):
    agent = gate.launch(rule("tools", "path = /mcp", "mcp_tool = read", "json = /repo in app"))

    def call(tool, repo):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                   "params": {"name": tool, "arguments": {"repo": repo}}}
        return post_json(agent, "https://api.test/mcp", message)

    assert "the tool 'write'" in call("write", "app").json()["error"]["message"]
    gate.cli("allow", gate.audit.last(code="no_rule")["id"])
    assert [
        "Keygate-Code" in call(*each).headers for each in [("write", "app"), ("write", "x"), ("drop", "app")]
    ] == [False, True, True]


def test_the_refusal_and_explain_name_the_tool_and_the_log_only_the_field(gate, coder):
    response = post_json(coder, "https://api.anthropic.com/v1/messages", WEB_SEARCH)
    cause = "The cause is the field /tools/*/type, which is 'web_search_20250305'."
    assert cause in response.json()["detail"]
    for _ in ["running", "stopped"]:
        said = gate.cli("explain", refused(response), status=1).stdout
        assert cause in said and "server_tools = yes" in said
        gate.stop()
    assert gate.audit.last(event="request")["cause"] == "The cause is the field /tools/*/type."
    assert "20250305" not in gate.audit.path.read_text()


def test_explain_names_a_recipient_that_the_log_does_not_keep(gate):
    agent = gate.launch(rule("mail", "mail_to = *@acme.example"))
    mail = b"To: ann@acme.example, eve@rival.example\r\nSubject: x\r\n\r\nhi"
    request = refused(agent.post("https://api.test/", {"Content-Type": "message/rfc822"}, mail))
    assert "the recipient 'eve@rival.example'" in gate.json("explain", request, status=1)["cause"]
    assert "rival" not in gate.audit.path.read_text()


def test_explain_tells_of_that_request_whatever_the_policy_is_now(gate):
    agent = gate.launch()
    agent.call()
    allowed = gate.audit.response_to(decision="allow")["id"]
    request = refused(agent.get("https://other.test/a"))
    assert "path = /a" in gate.cli("explain", request, status=1).stdout
    gate.reload(rule("other", host="other.test"))
    assert gate.cli("explain", request, status=1).stdout.startswith("deny (no_rule)")
    assert "allows it now" in gate.json("explain", request, status=1)["remedy"]
    assert gate.json("explain", allowed)["response"]["status"] == 200
    assert "no request" in gate.cli("explain", "f" * 16, status=1).stderr


def test_a_cause_shows_no_key_or_placeholder(gate):
    agent = gate.launch(api_with(rule="json = /channel in C1"))
    for value in [gate.keys["api"], agent.placeholder(), "x" * 180 + gate.keys["api"]]:
        response = agent.post("https://api.test/", JSON, json.dumps({"channel": value}))
        said = gate.cli("explain", refused(response), status=1).stdout
        assert "made-up" not in said and "kgph" not in said + response.json()["detail"]


def test_the_summary_leads_with_what_mattered(laptop):
    laptop.open(api_with(rule="json = /channel in C1"))
    with laptop.jail() as jail:
        for number in range(9):
            jail.curl(f"https://other.test/noise{number}", "-d x")
        jail.call("/post", """--json '{"channel": "C2"}'""")
        jail.curl("https://other.test/late")
    lines = jail.messages.splitlines()
    assert lines[1].split()[2:] == ["POST", "https://api.test/post", "no_rule"]
    assert "which is 'C2'" in jail.messages
    assert f"keygate explain {laptop.audit.last(path='/post')['id']}" in jail.messages


def test_a_refusal_that_was_allowed_since_is_not_the_lead(laptop):
    laptop.open()
    with laptop.jail() as jail:
        jail.curl("https://denied.test/")
        jail.curl("https://other.test/")
        laptop.cli("allow", "other.test")
        assert jail.curl("https://other.test/") == "200"
    assert f"keygate allow {laptop.audit.last(host='denied.test')['id']}" in jail.messages


def test_status_and_run_say_when_a_reload_is_due(laptop):
    laptop.settings["include"] = "teams/*.ini"
    team = laptop.write(".config/keygate/teams/a.ini", "")
    laptop.open()
    for edit in [lambda: laptop.write_policy(API + "method = GET"), lambda: team.write_text(profile("a")),
                 lambda: laptop.write(team.with_name("b.ini"), "")]:
        assert "reload" not in laptop.cli("status").stdout + laptop.run("true").stderr
        edit()
        assert "keygate reload" in laptop.cli("status").stdout and "keygate reload" in laptop.run(
            "true").stderr
        laptop.cli("reload")


def test_a_deny_can_have_the_status_at_which_a_client_falls_back(gate):
    agent = gate.launch(rule("no", "action = deny", "deny_status = 426"))
    response = agent.get("https://api.test/")
    assert response.refusal == (426, "denied") and response.json()["status"] == 426
    assert "needs 'action = deny'" in gate.reload(rule("no", "deny_status = 426"), status=2).stderr


def test_a_login_is_allowed_only_by_name(gate, origin, coder):
    gate.hosts["platform.claude.com"] = origin.address
    gate.reload(SERVICES)
    token = gate.new_key()
    origin.on("/v1/oauth/token", lambda request: request.reply(json.dumps({"access_token": token})))
    assert [each["name"] for each in gate.json("secret", "list")] == ["github"]
    request = refused(post_json(coder, "https://platform.claude.com/v1/oauth/token", {}))
    assert "an attacker's too" in gate.cli("allow", request, "--for", "1h", "--yes").stdout
    placeholder = post_json(coder, "https://platform.claude.com/v1/oauth/token", {}).json()["access_token"]
    assert coder.get("https://api.anthropic.com/v1/models", bearer(placeholder)).status == 200
    assert origin.last.holds(token)


def test_no_shape_of_request_widens_a_rule_past_a_condition(gate):
    agent = gate.launch(rule("post", "method = POST", "path = /api/chat", "json = /channel in C1"))
    overriding = agent.get("https://api.test/api/chat", {"X-HTTP-Method-Override": "POST"})
    assert "second method" in fails(gate, refused(overriding))
    gate.cli("allow", refused(agent.post("https://api.test/api/12345")))
    assert agent.post("https://api.test/api/12345").status == 200
    assert post_json(agent, "https://api.test/api/chat", {"channel": "C2"}).status == 403


def test_a_new_rule_does_not_widen_past_query_only(gate):
    agent = gate.launch(rule("search", "path = /api/search", "query_only = page"))
    gate.cli("allow", refused(agent.get("https://api.test/api/12345")))
    assert agent.get("https://api.test/api/12345").status == 200
    assert agent.get("https://api.test/api/search?other=1").status == 403


def test_a_rule_made_from_another_reaches_no_further(gate, origin):
    gate.hosts["api.github.com"] = origin.address
    gate.launch("[service github]\nrepo = acme/2024\n" + profile("default", "rules = github"))
    gate.add_secret("github")
    agent = gate.sandbox("coder")

    def merge(repo):
        return agent.request("PUT", f"https://api.github.com/repos/acme/{repo}/pulls/1/merge", body=b"")

    gate.cli("allow", refused(merge("2024")), "--yes")
    assert [merge("2024").status, merge("prod").status] == [200, 403]
    for mistake in ["github.drafts", "openai.login"]:
        assert "no such" in fails(gate, mistake, "--yes")


def test_a_login_goes_no_further_and_lasts_no_longer_than_was_agreed(gate, origin):
    gate.hosts.update(dict.fromkeys(["platform.claude.com", "api.anthropic.com"], origin.address))
    gate.launch("[service anthropic]\n" + profile("default", "rules = anthropic"))
    agent, token = gate.sandbox("coder"), gate.new_key()
    origin.on("/v1/oauth/token", lambda r: r.reply(json.dumps({"access_token": token}), headers=JSON))
    login = "https://platform.claude.com/v1/oauth/token"
    assert "--yes" in fails(gate, refused(agent.post(login)))
    gate.cli("allow", "anthropic.login", "--for", "1h")
    headers = {**JSON, **bearer(agent.post(login).json()["access_token"])}
    assert "--yes" in fails(gate, "api.anthropic.com")
    assert agent.post("https://api.anthropic.com/v1/messages", headers, '{"model":"m"}').status == 200
    gate.policy_file.write_text(re.sub(r"until \d{4}-", "until 2001-", gate.policy_file.read_text()))
    gate.cli("reload")
    assert agent.post("https://api.anthropic.com/v1/messages", headers, '{"model":"m"}').refusal == (
        403, "credential_not_allowed")
