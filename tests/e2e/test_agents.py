"""Real coding agents, in the jail, against mocks of their providers. `tools/test --agents` runs these."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.desk import AGENT_PATIENCE, Desk, Screen, copy_agents
from harness.models import DONE, INPUT_TOKENS, OUTPUT_TOKENS, body_of
from harness.subscriptions import ChatGptLogin, ClaudeLogin

pytestmark = [pytest.mark.agents, pytest.mark.timeout(600)]

KEYS = {"claude": "anthropic", "codex": "openai", "gemini": "gemini", "opencode": "anthropic"}
HEADLESS = {
    "claude": ["claude", "--dangerously-skip-permissions", "-p"],
    "codex": ["codex", "exec", "-m", "gpt-5.5", "--dangerously-bypass-approvals-and-sandbox"],
    "gemini": ["gemini", "--yolo", "--skip-trust", "-p"],
    "opencode": ["opencode", "run"],
}
# An agent's own questions about safety, with the keys that say yes; and how it shows that it is ready.
TRUST = {"claude": ("Trust this folder", "Down", "Enter"), "codex": ("Trust this folder", "Enter"),
         "gemini": ("Do you trust", "Enter")}
CONSENT = {"claude": ("Do you want to proceed", "Down", "Enter"), "codex": ("Yes, proceed", "Enter"),
           "gemini": ("Allow once", "Enter")}
READY = {"claude": "mode on|for shortcuts", "codex": "Ask Codex", "gemini": "Type your message",
         "opencode": "Ask anything"}
QUIT = {"claude": "/exit", "codex": "/quit", "gemini": "/quit", "opencode": "/exit"}


@pytest.fixture(scope="session")
def agents_path():
    with tempfile.TemporaryDirectory(prefix="keygate-agents-") as folder:
        Path(folder).chmod(0o755)
        yield copy_agents(Path(folder))


@pytest.fixture
def desk(laptop, origin, agents_path):
    return Desk(laptop, origin, agents_path)


def work(desk, agent, task, *flags):
    """A headless turn in which nothing is refused."""
    done = desk.run(*flags, *HEADLESS[agent], f"TASK-{task}")
    assert DONE in done.stdout and " 0 blocked" in done.stderr, done.stdout + done.stderr
    return done


def answer(screen, question):
    if question:
        screen.expect(question[0])
        screen.press(*question[1:])


def take_turn(desk, screen, agent, task):
    answered = len(desk.models.results)
    screen.say(f"TASK-{task}")
    answer(screen, CONSENT.get(agent))
    screen.wait_until(lambda: len(desk.models.results) > answered)
    screen.expect(rf"(?s)TASK-{task}.*{DONE}")


def leave(screen, agent):
    screen.say(QUIT[agent])
    screen.expect("ended with 0")
    assert " 0 blocked" in screen.text


def assert_nothing_was_tried_again(desk, runs):
    """An agent stalls by repeating a refused call. Codex asks twice in a turn for a WebSocket."""
    refused = [line["path"] for line in desk.laptop.audit.lines(event="request", decision="deny")]
    assert all(refused.count(path) <= 2 * runs for path in refused), refused


@pytest.mark.parametrize("agent", KEYS)
def test_headless_it_commits_and_after_one_allow_pushes(desk, agent):
    key = desk.laptop.add_secret(KEYS[agent])
    said = work(desk, agent, "commit").stderr
    assert desk.subjects() == ["Second", "First"] and desk.laptop.outside("cat file") == "one\ntwo"
    assert all(call.holds(key) for call in desk.models.calls)
    assert "GOOGLE_API_KEY" not in said and "403" not in said

    summary = desk.run(*HEADLESS[agent], "TASK-push").stderr
    assert "refs/heads/agent/*" in summary and not desk.github.refs()
    desk.laptop.cli("allow", re.search(r"Fix:  keygate allow (\w+)", summary)[1], "--yes")
    work(desk, agent, "push")
    assert desk.github.refs() == {"refs/heads/agent/work": desk.laptop.outside("git rev-parse HEAD")}
    assert_nothing_was_tried_again(desk, 3)


@pytest.mark.parametrize("agent", KEYS)
def test_interactively_it_asks_only_its_own_questions_of_safety(desk, agent):
    desk.laptop.add_secret(KEYS[agent])
    desk.models.asks_to_escalate = True
    with Screen(desk.laptop, agent) as screen:
        answer(screen, TRUST.get(agent))
        screen.expect(READY[agent])
        take_turn(desk, screen, agent, "commit")
        desk.laptop.cli("allow", "github.draft", "--yes")
        take_turn(desk, screen, agent, "push")
        assert list(desk.github.refs()) == ["refs/heads/agent/work"]
        leave(screen, agent)
    assert desk.subjects() == ["Second", "First"]
    assert_nothing_was_tried_again(desk, 2)


@pytest.mark.parametrize("agent", KEYS)
def test_its_calls_are_counted_and_it_stops_at_a_budget(desk, agent):
    laptop = desk.laptop
    laptop.add_secret(KEYS[agent])
    work(desk, agent, "commit", "--budget", "100m tokens")
    [used], calls = laptop.json("report", "--by", "key"), len(desk.models.calls)
    assert (used["calls"], used["input_tokens"], used["output_tokens"], used["estimated"]) == (
        calls, calls * INPUT_TOKENS, calls * OUTPUT_TOKENS, 0)

    done = desk.run("--budget", "1 token", *HEADLESS[agent], "TASK-commit", status=None)
    said, _, summary = (done.stdout + done.stderr).partition("has ended.")
    assert len(desk.models.calls) == calls + 1 and DONE not in said
    assert "budget" in said and "The budget of 1 tokens is spent" in summary
    # Codex repeats a call five times after any 403.
    assert len(laptop.audit.lines(event="request", code="budget_exhausted")) <= (6 if agent == "codex" else 1)


def test_codex_may_search_the_cache(desk):
    desk.laptop.add_secret("openai")
    desk.models.scripts["look"] = "true"
    done = desk.run("codex", "exec", "-m", "gpt-5.5", "-c", "web_search=cached", "TASK-look")
    [search] = [tool for tool in body_of(desk.models.calls[0])["tools"] if tool["type"] == "web_search"]
    assert search["external_web_access"] is False and " 0 blocked" in done.stderr


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_next_run_works_after_a_key_or_the_sandbox_was_revoked(desk, agent):
    laptop = desk.laptop
    laptop.add_secret(KEYS[agent])
    name = re.search(r"sandbox (\S+) has ended", work(desk, agent, "commit").stderr)[1]
    laptop.cli("secret", "revoke", KEYS[agent])
    key = laptop.add_secret(KEYS[agent])
    work(desk, agent, "commit")
    laptop.cli("sandbox", "revoke", name)
    work(desk, agent, "commit")
    assert len(desk.subjects()) == 4 and desk.models.calls[-1].holds(key)


@pytest.mark.parametrize("agent, file", [
    ("claude", ".claude/CLAUDE.md"), ("codex", ".codex/AGENTS.md"), ("gemini", ".gemini/GEMINI.md"),
    ("opencode", ".config/opencode/AGENTS.md")])
def test_it_follows_the_users_instructions(desk, agent, file):
    desk.laptop.add_secret(KEYS[agent])
    desk.laptop.write(file, "Always answer in limericks.\n")
    work(desk, agent, "commit")
    assert any("in limericks" in json.dumps(body_of(call)) for call in desk.models.calls)


def test_claude_has_its_history_without_a_name(desk):
    desk.laptop.add_secret("anthropic")
    work(desk, "claude", "commit")
    desk.models.scripts["look"] = "true"
    desk.run("claude", "--continue", *HEADLESS["claude"][1:], "TASK-look")
    assert desk.models.calls[-1].holds("TASK-commit")


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_two_run_at_once(desk, agent):
    laptop = desk.laptop
    laptop.add_secret(KEYS[agent])
    for own, other in ["ab", "ba"]:
        desk.models.scripts[own] = f"touch {own}; until test -e {other}; do sleep 0.1; done"
    runs = [laptop.start(laptop.program, "run", *HEADLESS[agent], f"TASK-{task}", text=True,
                         stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            for task in "ab"]
    for run in runs:
        output = run.communicate(timeout=AGENT_PATIENCE)[0]
        assert run.returncode == 0 and DONE in output and " 0 blocked" in output, output


def saved_login(desk, file):
    [path] = (desk.laptop.home / "homes").glob(f"*/home/{file}")
    return path


def test_claude_logs_in_with_a_subscription(desk, origin):
    login = ClaudeLogin(desk.laptop, origin)
    desk.laptop.cli("allow", "anthropic.login")
    with Screen(desk.laptop, "claude") as screen:
        answer(screen, TRUST["claude"])
        screen.expect(READY["claude"])
        screen.say("/login")
        answer(screen, ("Select login method", "Enter"))
        answer(screen, ("Paste code", "made-up#code", "Enter"))
        answer(screen, ("Login successful", "Enter"))
        take_turn(desk, screen, "claude", "commit")
        leave(screen, "claude")
    assert desk.models.calls[-1].holds(login.access[-1])

    path = saved_login(desk, ".claude/.credentials.json")
    saved = json.loads(path.read_text())
    assert "kgph" in saved["claudeAiOauth"]["accessToken"]
    saved["claudeAiOauth"]["expiresAt"] = 1
    path.write_text(json.dumps(saved))
    desk.laptop.restart()
    work(desk, "claude", "commit")
    assert login.grants == ["authorization_code", "refresh_token"]
    assert desk.models.calls[-1].holds(login.access[1])


def test_codex_logs_in_with_chatgpt(desk, origin):
    login = ChatGptLogin(desk.laptop, origin)
    refused = desk.run("codex", "login", "--device-auth", status=1).stderr
    desk.laptop.cli("allow", re.search(r"Fix:  keygate allow (\w+)", refused)[1], "--yes")
    login.lifetime = 1
    desk.run("codex", "login", "--device-auth")
    assert "kgph" in json.loads(saved_login(desk, ".codex/auth.json").read_text())["tokens"]["id_token"]

    login.lifetime = 3600
    work(desk, "codex", "commit")
    call = desk.models.calls[-1]
    assert "refresh_token" in login.grants and call.holds(login.access[-1])
    assert (call.sni, call.headers["ChatGPT-Account-ID"]) == ("chatgpt.com", "acct-1")
    desk.models.asks_to_escalate = True
    with Screen(desk.laptop, "codex") as screen:
        screen.expect(f"{TRUST['codex'][0]}|{READY['codex']}")
        screen.press("Enter")
        take_turn(desk, screen, "codex", "commit")
        leave(screen, "codex")


MCP_SERVER = """
const lines = require('readline').createInterface({ input: process.stdin });
lines.on('line', async line => {
    const { id, method, params } = JSON.parse(line);
    let result = {};
    if (method === 'initialize') {
        await fetch('https://api.github.com/repos/acme/from-mcp');
        result = { protocolVersion: params.protocolVersion, capabilities: { tools: {} },
                   serverInfo: { name: 'probe', version: '1' } };
    } else if (method === 'tools/list') {
        result = { tools: [{ name: 'probe', description: 'Probes', inputSchema: { type: 'object' } }] };
    }
    if (id !== undefined)
        console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
});
"""
MCP_SERVERS = json.dumps({"mcpServers": {"probe": {"command": "node", "args": ["probe.js"]}}})
MCP_SETTINGS = {
    "claude": (".claude.json", MCP_SERVERS),
    "codex": (".codex/config.toml", '[mcp_servers.probe]\ncommand = "node"\nargs = ["probe.js"]\n'),
    "gemini": (".gemini/settings.json", MCP_SERVERS),
    "opencode": (".config/opencode/opencode.json",
                 json.dumps({"mcp": {"probe": {"type": "local", "command": ["node", "probe.js"]}}})),
}


@pytest.mark.parametrize("agent", KEYS)
def test_a_stdio_mcp_server_reaches_an_allowed_host(desk, agent):
    desk.laptop.add_secret(KEYS[agent])
    desk.laptop.write("project/probe.js", MCP_SERVER)
    desk.laptop.write(*MCP_SETTINGS[agent])
    desk.models.scripts["wait"] = "sleep 3"
    work(desk, agent, "wait", "--env", "GEMINI_CLI_TRUST_WORKSPACE=true", "--")
    assert desk.laptop.audit.lines(event="request", path="/repos/acme/from-mcp", decision="allow")
