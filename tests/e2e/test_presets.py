"""The built-in presets, their parameters, and the starter policy. Services' names are pinned to `origin`."""

import json
import re
from pathlib import Path

from harness import bearer
from harness.rules import body_flag, post_json, profile

SOURCES = Path(__file__).resolve().parents[2] / "conf/presets"
NAMES = ["anthropic", "aws-bedrock", "aws-s3", "azure-openai", "gemini", "github", "gitlab", "gmail",
         "google-calendar", "huggingface", "linear", "notion", "openai-compatible", "openai", "openrouter",
         "package-registry", "salesforce", "sentry", "slack", "stripe", "vertex-ai"]
REQUIRED = {"aws-s3": "bucket = acme", "package-registry": "host = registry.test",
            "salesforce": "host = acme.salesforce.test", "azure-openai": "host = acme.openai.azure.test",
            "openai-compatible": "host = models.test", "vertex-ai": "project = acme",
            "aws-bedrock": "login = key"}
MESSAGES = "https://api.anthropic.com/v1/messages"
WEB_FETCH = {"model": "m", "messages": [], "tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}


def service(name, *lines):
    return "\n".join([f"[service {name}]", *lines, ""])


def push(gate, ref, repo="acme/app", *flags):
    return gate.explain(*flags, "--push", ref, "POST", f"https://github.com/{repo}.git/git-receive-pack")


def test_every_preset_is_listed_and_prints_as_its_source(gate):
    listed = gate.json("presets")
    assert [each["name"] for each in listed] == NAMES
    assert all(each["summary"] and all(one["help"] for one in each["parameters"]) for each in listed)
    assert [line.split()[0] for line in gate.cli("presets").stdout.splitlines()[1:]] == NAMES
    for name in NAMES:
        assert gate.cli("presets", name).stdout == (SOURCES / f"{name}.ini").read_text(), name
    assert "github" in gate.cli("presets", "githb", status=None).stderr


def test_all_presets_fit_in_one_policy_and_pass_the_tests_that_they_ship(gate):
    gate.write_policy("".join(service(name, REQUIRED.get(name, "")) for name in NAMES)
                      + profile("default", *(f"rules = {name}.*" for name in NAMES)))
    assert gate.json("check") == {"valid": True, "errors": [], "warnings": []}
    report = gate.json("test")
    shipped = [len(re.findall(r"^\[test ", (SOURCES / f"{name}.ini").read_text(), re.M)) for name in NAMES]
    assert all(shipped)
    assert (report["passed"], report["failed"]) == (sum(shipped), 0)


def test_a_printed_preset_is_a_policy_that_tests_itself(gate):
    copy = gate.folder / "slack.ini"
    copy.write_text(gate.cli("presets", "slack").stdout)
    gate.cli("--config", copy, "check")
    assert gate.json("test", copy)["passed"] > 0
    copy.write_text(copy.read_text().replace("expect = allow", "expect = deny", 1))
    assert gate.json("test", copy, status=1)["failed"] == 1


def test_a_profile_takes_a_services_rules_by_group(gate):
    gate.write_policy(service("github", "repo = acme/*, me/notes", "branch = bot/*")
                      + profile("default", "rules = github") + profile("all", "rules = github.*")
                      + profile("reader", "rules = github.read"))
    drafted = push(gate, "refs/heads/bot/x")
    assert (drafted["rule"], drafted["effect"]) == ("github.draft", "draft")
    assert (drafted["credentials"], drafted["operation"]) == (["github"], ["refs/heads/bot/x"])
    assert push(gate, "refs/heads/bot/x", "me/notes")["decision"] == "allow"
    for ref, repo in [("refs/heads/agent/x", "acme/app"), (":refs/heads/bot/x", "acme/app"),
                      ("refs/heads/bot/x", "me/other")]:
        assert push(gate, ref, repo)["decision"] == "deny", (ref, repo)
    assert push(gate, "refs/heads/bot/x", "acme/app", "--profile", "reader")["decision"] == "deny"
    main = push(gate, "refs/heads/main", "acme/app", "--profile", "all")
    assert (main["decision"], main["effect"]) == ("allow", "irreversible")


def test_a_wrong_service_is_an_error_that_says_what_would_be_right(gate):
    for text, hint in [
            (service("githb"), "github"),
            (service("work", "preset = slak"), "slack"),
            (service("github", "repos = acme/*"), "'repo'"),
            (service("anthropic", "login = password"), "subscription"),
            (service("anthropic", "server_tools = yes, no"), "server_tools"),
            (service("package-registry"), "host"),
            (service("package-registry", "host = not..a.host"), "not..a.host"),
            (service("github", 'repo = "acme/a b"'), "repo"),
            (service("github") + "[credential github]\nhost = api.test\n", "github"),
            (service("github") + profile("default", "rules = github.raed"), "github.read")]:
        gate.write_policy(text)
        errors = gate.json("check", status=2)["errors"]
        assert any(hint in error["message"] for error in errors), (text, errors)
        assert all(error["file"].endswith("keygate.ini") for error in errors), errors


def test_server_tools_are_denied_unless_the_service_asks_for_them(gate):
    body = body_flag(gate, '{"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}')
    for setting, decision in [("no", "deny"), ("yes", "allow")]:
        gate.write_policy(service("anthropic", f"server_tools = {setting}")
                          + profile("default", "rules = anthropic"))
        verdict = gate.explain(*body, "POST", MESSAGES)
        assert verdict["decision"] == decision
    assert "outbound" in verdict["exposes"]


def test_one_preset_serves_two_accounts_with_keys_of_their_own(gate, origin):
    gate.hosts["api.github.com"] = origin.address
    gate.write_policy(service("work", "preset = github", "repo = acme/*", "env = WORK", "rate = 1/h")
                      + service("home", "preset = github", "repo = me/*", "env = OWN", "prefix = own_")
                      + profile("default", "rules = work, home"))
    gate.serve()
    keys = {name: gate.add_secret(name) for name in ["work", "home"]}
    agent = gate.sandbox()
    assert agent.env["OWN"].startswith("own_") and "GH_TOKEN" not in agent.env

    def read(repo, variable):
        return agent.get(f"https://api.github.com/repos/{repo}", bearer(agent.env[variable]))

    assert read("acme/app", "WORK").status == 200 and origin.last.holds(keys["work"])
    assert read("me/notes", "OWN").status == 200 and origin.last.holds(keys["home"])
    assert read("me/notes", "WORK").refusal == (403, "credential_not_allowed")
    assert read("acme/app", "WORK").refusal == (429, "rate_limited")


def test_the_starter_policy_calls_models_and_reads_github(gate, origin):
    gate.policy_file.unlink()
    gate.cli("init")
    assert gate.json("check")["warnings"] == []
    assert gate.json("test")["failed"] == 0

    gate.hosts = dict.fromkeys(["api.anthropic.com", "api.openai.com", "api.github.com"], origin.address)
    starter = gate.policy_file.read_text()
    gate.write_policy(starter[starter.index("[service anthropic]"):])
    gate.serve()
    keys = {name: gate.add_secret(name) for name in ["anthropic", "openai", "github"]}
    agent = gate.sandbox("agent", "--ceiling", "read")
    for name, url, header in [
            ("anthropic", MESSAGES, f"x-api-key: {agent.env['ANTHROPIC_API_KEY']}"),
            ("openai", "https://api.openai.com/v1/responses",
             f"Authorization: Bearer {agent.env['OPENAI_API_KEY']}")]:
        agent.run("curl", "-sSf", url, "-H", header, "--json", '{"model": "m"}')
        assert origin.last.holds(keys[name])
    github = bearer(agent.env["GH_TOKEN"])
    assert agent.get("https://api.github.com/repos/acme/app/issues", github).status == 200
    assert origin.last.holds(keys["github"])
    assert agent.post("https://api.github.com/repos/acme/app/pulls", github).refusal == (403, "no_rule")
    assert post_json(agent, MESSAGES, WEB_FETCH).refusal == (403, "denied")
    assert agent.get("https://api.openai.com/v1/models", github).status == 403
    assert len(origin.requests) == 3


def test_a_model_call_is_private_if_it_names_something_stored(gate):
    gate.write_policy(service("gemini") + service("openrouter")
                      + profile("default", "rules = gemini, openrouter"))
    gemini, router = "https://generativelanguage.googleapis.com/v1beta/", "https://openrouter.ai/api/v1/"
    stored = {"parts": [{"file_data": {"file_uri": "files/a"}}]}
    for url, plain, private in [
            (gemini + "models/m:generateContent", {"contents": [{"parts": [{"text": "Hi"}]}]},
             [{"contents": [stored]}, {"contents": stored}, {"systemInstruction": stored},
              {"contents": [{"parts": [{"text": "Hi"}, {"fileData": {"fileUri": "files/a"}}]}]}]),
            (gemini + "models/m:countTokens", {"contents": []}, [{"cachedContent": "cachedContents/a"}]),
            (gemini + "models/m:embedContent", {"content": {"parts": [{"text": "Hi"}]}},
             [{"content": stored}]),
            (gemini + "interactions", {"input": [{"type": "text", "text": "Hi"}]},
             [{"previous_interaction_id": "a"}, {"input": [{"type": "image", "uri": "files/a"}]},
              {"input": [{"content": [{"uri": "files/a"}]}]}]),
            (gemini + "openai/chat/completions", {"messages": [{"content": "Hi"}]},
             [{"messages": [{"content": [{"file": {"file_id": "a"}}]}]}]),
            (router + "chat/completions", {"messages": [{"content": [{"text": "Hi"}]}]},
             [{"messages": [{"content": [{"file": {"file_id": "a"}}]}]}]),
            (router + "messages", {"messages": [{"content": "Hi"}]},
             [{"messages": [{"content": [{"source": {"type": "file", "file_id": "a"}}]}]}]),
            (router + "responses", {"input": "Hi", "previous_response_id": None},
             [{"previous_response_id": "a"}, {"input": [{"type": "item_reference", "id": "a"}]},
              {"input": [{"content": [{"file_id": "a"}]}]}])]:
        for body in plain, *private:
            verdict = gate.explain(*body_flag(gate, json.dumps(body)), "POST", url)
            marks = [] if body is plain else ["private"]
            assert (verdict["decision"], verdict["exposes"]) == ("allow", marks), body
