"""Everyday work under the presets, with each service's names pinned to a local mock."""

import json
from pathlib import Path

import pytest

from harness import bearer
from harness.bodies import JSON
from harness.githost import GitHost
from harness.github import COMMENT, ISSUE, PULL_REQUEST, answer_graphql
from harness.judging import DENIED, NO_RULE, SENT, Judge
from harness.mail import encoded, message, raw
from harness.node import run_script, use_node

STARTER = Path(__file__).resolve().parents[2] / "conf/keygate.ini"
GH = "export GH_NO_UPDATE_NOTIFIER=1 GH_TELEMETRY=false"


def service(name, rules, parameters=""):
    return f"[service {name}]\n{parameters}\n[profile default]\nrules = {rules}"


def answer(origin, path, content):
    origin.on(path, lambda request: request.reply(json.dumps(content), headers=JSON))


@pytest.fixture
def github(gate, origin, tmp_path):
    gate.hosts.update(dict.fromkeys(["github.com", "api.github.com"], origin.address))
    gate.write_policy(service("github", "github"))
    host = GitHost(origin, tmp_path / "hosted", gate.add_secret("github"), "acme/app.git", "x-access-token")
    host.start_main()
    origin.on("/graphql", answer_graphql)
    return host


def clone_and_commit(agent, remote, folder="app"):
    return agent.run("sh", "-ec", f"""
        git clone --quiet {remote} {folder}
        cd {folder}
        git switch --quiet --create agent/{folder}
        git -c user.name=Agent -c user.email=agent@acme.example commit --quiet --allow-empty -m {folder}
        git rev-parse HEAD
    """).stdout.strip()


def test_plain_git_works_with_https_and_ssh_remotes(gate, github):
    agent = gate.launch(service("github", "github", "repo = acme/app"))
    agent.env["GIT_ALLOW_PROTOCOL"] = "https"  # A remote that was not rewritten must not dial the real host.
    remotes = {"https": "https://github.com/", "scp": "git@github.com:", "ssh": "ssh://git@github.com/"}
    for folder, remote in remotes.items():
        commit = clone_and_commit(agent, f"{remote}acme/app.git", folder)
        agent.run("git", "-C", folder, "push", "origin", "HEAD")
        assert github.refs()[f"refs/heads/agent/{folder}"] == commit
    assert gate.audit.lines(decision="deny") == []
    assert gate.audit.last(event="request", protocol="git")["effect"] == "draft"

    refs = github.refs()
    for refspec in "HEAD:main", ":agent/scp":
        told = agent.run("git", "-C", "ssh", "push", "origin", refspec, status=1).stderr
        assert "[remote rejected]" in told
    assert "no_rule" in agent.run("git", "clone", "https://github.com/acme/other.git", status=128).stderr
    assert github.refs() == refs


def test_gh_opens_a_pull_request_and_cannot_merge_it(gate, origin, github):
    agent = gate.launch(service("github", "github"))
    clone_and_commit(agent, "https://github.com/acme/app.git")
    done = agent.run("sh", "-ec", f"""
        {GH}
        cd app
        git push --quiet --set-upstream origin HEAD
        gh pr create --title 'Fix it' --body 'It was broken.'
    """)
    assert done.stdout.strip() == PULL_REQUEST
    assert origin.last.headers["Authorization"] == f"token {gate.keys['github']}"
    assert gate.audit.last(operation=["mutation:createPullRequest"])["effect"] == "draft"
    assert gate.audit.lines(decision="deny") == []

    sent = len(origin.requests)
    for arguments in ["--method PUT repos/acme/app/pulls/1/merge",
                      "--method PUT repos/acme/app/contents/README.md -f content=eA==",
                      "graphql -f query='mutation { mergePullRequest(input: {}) { clientMutationId } }'"]:
        assert "no_rule" in agent.run("sh", "-c", f"{GH}; gh api {arguments}", status=1).stdout
    assert len(origin.requests) == sent


def test_ghs_everyday_commands_work_within_repo(gate, origin, github):
    agent = gate.launch(service("github", "github.*", "repo = acme/app"))
    origin.on("/", lambda request: request.reply("{}", headers={**JSON, "X-OAuth-Scopes": "repo, read:org"}))
    answer(origin, "/repos/acme/app/readme", {})
    clone_and_commit(agent, "https://github.com/acme/app.git")
    for command, shown in [
            ("auth status", "ann"), ("repo view", "The app"),
            ("pr create --title Fix --body Done --head agent/app --label bug", PULL_REQUEST),
            ("pr list", "Fix it"), ("pr list --label bug --search 'on start'", "Fix it"),
            ("pr view 1 --comments", ""), ("pr view 1", "Fix it"), ("pr status", "Fix it"),
            ("pr checks 1", "build"), ("pr comment 1 --body Done", COMMENT), ("pr review 1 --approve", ""),
            ("pr merge 1 --squash", ""),
            ("issue create --title Broken --body Badly --label bug", ISSUE), ("issue list", "It is broken"),
            ("issue view 2", "It is broken"), ("issue comment 2 --body Seen", COMMENT),
            ("issue close 2", ""), ("issue pin 2", "")]:
        assert shown in agent.run("sh", "-c", f"{GH}; cd app; gh {command} 2>&1").stdout, command
    assert gate.audit.lines(decision="deny") == []
    assert origin.saw("mergePullRequest") and origin.saw("updatePullRequest")

    for command in ["repo view acme/payroll", "issue list --repo acme/payroll", "repo list acme",
                    "pr list --search repo:acme/payroll"]:
        assert "403" in agent.run("sh", "-c", f"{GH}; cd app; gh {command}", status=1).stderr, command
    assert not origin.saw("payroll")


def test_gh_creates_a_repository_only_with_submit(gate, origin, github):
    create = ["sh", "-c", f"{GH}; gh repo create app --private"]
    agent = gate.launch(service("github", "github"))
    assert "403" in agent.run(*create, status=1).stderr
    assert not origin.saw("createRepository")
    gate.write_policy(service("github", "github, github.submit"))
    gate.cli("reload")
    agent.run(*create)
    assert gate.audit.last(operation=["mutation:createRepository"])["effect"] == "submit"


def test_gh_follows_a_list_to_its_last_page_within_repo(gate, origin, github):
    def list_tags(request):
        page = int(request.target.partition("?page=")[2][:1] or 1)
        link = f'<https://api.github.com/repositories/7/tags?page={page + 1}>; rel="next"'
        request.reply(f"[{page}]", headers={**JSON, **({"Link": link} if page < 3 else {})})

    origin.on("/repos/acme/app/tags", list_tags)
    agent = gate.launch(service("github", "github", "repo = acme/app"))
    listed = agent.run("sh", "-c", f"{GH}; gh api --paginate --jq '.[]' repos/acme/app/tags").stdout
    assert listed.split() == ["1", "2", "3"]
    assert "no_rule" in agent.run("sh", "-c", f"{GH}; gh api repositories/7/tags?page=2", status=1).stdout


@pytest.mark.parametrize("repo", ["", "repo = acme/app"])
def test_githubs_token_goes_to_downloads_that_are_within_repo(gate, origin, github, repo):
    within = ["raw.githubusercontent.com/acme/app/main/a", "codeload.github.com/acme/app/zip/main",
              "media.githubusercontent.com/media/acme/app/main/a", "github.com/acme/app/pull/1.diff"]
    beyond = ["raw.githubusercontent.com/acme/payroll/main/a", "github.com/user-attachments/files/1/a",
              "github.com/acme/app/files/1/a", "github.com/acme/app/assets/1/0a1b",
              "gist.githubusercontent.com/ann/0a1b/raw"]
    signed = ["private-user-images.githubusercontent.com/1/a.png"]
    gate.hosts.update({url.partition("/")[0]: origin.address for url in within + beyond + signed})
    agent = gate.launch(service("github", "github", repo))
    for url in within + beyond + signed:
        sent = len(origin.requests)
        agent.run("sh", "-c", f'curl --silent --header "Authorization: token $GH_TOKEN" https://{url}')
        is_allowed = url in within or (url in beyond and not repo)
        keys = [request.headers["Authorization"] for request in origin.requests[sent:]]
        assert keys == [f"token {gate.keys['github']}"] * is_allowed, url


def test_the_model_sdks_work_under_the_starter_policy(gate, origin, monkeypatch, tmp_path):
    use_node(monkeypatch, tmp_path)
    gate.hosts.update(dict.fromkeys(["api.anthropic.com", "api.openai.com"], origin.address))
    starter = STARTER.read_text().replace("[proxy]\nlisten = 127.0.0.1:8080\n", "")
    gate.write_policy(starter)
    anthropic_key, openai_key = gate.add_secret("anthropic"), gate.add_secret("openai")
    answer(origin, "/v1/messages", {"content": [{"type": "text", "text": "one"}]})
    answer(origin, "/v1/chat/completions", {"choices": [{"message": {"content": "two"}}]})
    answer(origin, "/v1/responses", {"id": "three", "output": []})
    output = run_script(gate.launch(starter), """
        import Anthropic from "@anthropic-ai/sdk";
        import OpenAI from "openai";
        const anthropic = new Anthropic(), openai = new OpenAI();
        const model = "made-up", messages = [{ role: "user", content: "Count." }];
        const schema = { type: "object" };
        const ask = (more) => anthropic.messages.create({ model, messages, max_tokens: 9, ...more });
        const respond = (tool) => openai.responses.create({ model, input: "Count.", tools: [tool] });
        const refusal = (error) => `${error.status}:${error.headers.get("keygate-code")}`;

        console.log((await ask({ tools: [{ name: "count", input_schema: schema }] })).content[0].text);
        console.log((await openai.chat.completions.create({ model, messages })).choices[0].message.content);
        console.log((await respond({ type: "function", name: "count", parameters: schema })).id);

        const url = "https://other.test/mcp";
        console.log(await ask({ tools: [{ type: "web_fetch_20250910", name: "web_fetch" }] }).catch(refusal));
        console.log(await ask({ mcp_servers: [{ type: "url", name: "notes", url }] }).catch(refusal));
        console.log(await respond({ type: "mcp", server_label: "notes", server_url: url }).catch(refusal));
    """)
    assert output.split() == ["one", "two", "three"] + ["403:denied"] * 3
    first, *others = origin.requests
    assert first.headers["Authorization"] == f"Bearer {anthropic_key}"
    assert [request.headers["Authorization"] for request in others] == [f"Bearer {openai_key}"] * 2
    assert len(gate.audit.lines(decision="deny")) == 3  # Neither SDK tried again.


def test_gmail_drafts_to_anyone_and_sends_only_to_colleagues(gate, origin):
    gate.hosts["gmail.googleapis.com"] = origin.address
    policy = service("gmail", "gmail, gmail.submit", "to = *@acme.example")
    gate.write_policy(policy)
    key = gate.add_secret("gmail")
    agent = gate.launch(policy)
    login = bearer(agent.env["GMAIL_ACCESS_TOKEN"])
    inside = message("To: ann@acme.example")
    outside = message("To: ann@acme.example", "Bcc: eve@evil.example")

    def at(path, headers=JSON):
        return Judge(agent, origin, f"https://gmail.googleapis.com{path}", {**headers, **login})

    at("/gmail/v1/users/me/drafts").expect(SENT, json.dumps({"message": {"raw": encoded(outside)}}))
    at("/gmail/v1/users/me/drafts/send").expect(DENIED, '{"id": "draft-1"}')
    at("/batch/gmail/v1", {"Content-Type": "multipart/mixed; boundary=edge"}).expect(DENIED, "--edge--")
    send = at("/gmail/v1/users/me/messages/send")
    send.expect(SENT, raw(inside))
    send.expect(NO_RULE, raw(outside))
    rfc822 = {"Content-Type": "message/rfc822"}
    upload = at("/upload/gmail/v1/users/me/messages/send?uploadType=media", rfc822)
    upload.expect(SENT, inside)
    upload.expect(NO_RULE, outside)
    assert {request.headers["Authorization"] for request in origin.requests} == {f"Bearer {key}"}
    assert [line["effect"] for line in gate.audit.lines(decision="allow")] == ["draft", "submit", "submit"]
