"""What `run` does for an agent it knows. A shell stands in for each; test_agents.py has the real ones."""

import json
import re
import subprocess

import jwt
import pytest

from harness import API, api_with, wait_for
from harness.rules import profile, rule

SERVICES = API + "[service anthropic]\n[service openai]\n" + profile("default",
                                                                     "rules = api, anthropic, openai")
CALL = ('curl -sS -o /dev/null -w "%{http_code} %header{keygate-code}" '
        '-H "Authorization: Bearer $API" https://api.test/')


@pytest.fixture
def user(laptop):
    for name in ["claude", "codex", "gemini", "opencode", "mine"]:
        laptop.write(laptop.program.parent / name, '#!/bin/sh\nfor last; do :; done; eval "$last"\n', 0o755)
    laptop.open(SERVICES)
    return laptop


def sandbox_of(done):
    return re.search(r"sandbox (\S+) has ended", done.stderr)[1]


def read_json(user, agent, path):
    return json.loads(user.run(agent, f"cat ~/{path}").stdout)


def test_its_history_is_kept_apart_for_each_project_and_agent(user):
    first = user.run("claude", "echo noted > ~/history")
    assert user.run("claude", "cat ~/history").stdout == "noted\n"
    user.run("claude", "test ! -e ~/history", cwd=user.write("elsewhere/project/file").parent)
    user.run("codex", "test ! -e ~/history")
    fresh = user.run("--fresh", "claude", "test ! -e ~/history && touch ~/other")
    assert sandbox_of(first).startswith("claude-project-") and sandbox_of(fresh).startswith("run-")
    user.run("claude", "test -e ~/history -a ! -e ~/other")
    assert "only one" in user.run("--fresh", "--name", "a", "claude", status=2).stderr


def test_marks_stay_with_the_history_even_when_the_sandbox_is_revoked(user):
    name = sandbox_of(user.run("claude", CALL))
    wait_for(lambda: user.listed("sandbox", name)["marks"] == ["private"], "the mark")
    user.cli("sandbox", "revoke", name)
    user.run("claude", "true")
    user.restart()
    assert user.listed("sandbox", name)["marks"] == ["private"]
    assert user.listed("sandbox", sandbox_of(user.run("--fresh", "claude", "true")))["marks"] == []


def test_a_home_whose_sandbox_is_forgotten_has_both_marks(user):
    user.write(user.home / "homes/old/home/notes")
    user.run("--name", "old", "true")
    assert user.listed("sandbox", "old")["marks"] == ["private", "untrusted"]


def test_two_runs_go_at_once(user):
    first = user.start(user.program, "run", "claude", f"echo up; read go; {CALL}", text=True,
                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert first.stdout.readline() == "up\n"
    second = user.run("claude", CALL)
    assert second.stdout == "200 " and "a home of its own" in second.stderr
    assert first.communicate("\n")[0] == "200 "


def test_a_key_that_is_added_again_reaches_the_next_run_but_not_a_running_one(user):
    with user.jail("--name", "kept") as jail:
        placeholder = jail.sh("echo $API")
        user.cli("secret", "revoke", "api")
        user.add_secret()
        assert jail.call() == "403 credential_revoked"
        user.restart()
        wait_for(lambda: user.listed("sandbox", "kept")["state"] == "active", "the run to rejoin")
        assert jail.call() == "403 credential_revoked"
    with user.jail("--name", "kept") as jail:
        assert jail.call(key=placeholder) == "200"
        user.restart()
        wait_for(lambda: user.listed("sandbox", "kept")["state"] == "active", "the run to rejoin")
        assert jail.call() == "200"
        user.cli("secret", "revoke", "api")
        user.add_secret()
        assert jail.call() == "403 credential_revoked"


def test_a_key_that_was_taken_by_name_never_comes_back(user):
    placeholder = user.run("--name", "kept", "sh", "-c", "echo $API").stdout.strip()
    user.cli("sandbox", "revoke", "kept", "--credential", "api")
    user.cli("secret", "revoke", "api")
    user.add_secret()
    with user.jail("--name", "kept") as jail:
        assert jail.call(key=placeholder) == "403 credential_revoked"
    assert "has had api taken from it" in jail.messages


def test_a_saved_placeholder_is_replaced_once_it_is_dead(user):
    user.add_secret("openai")
    check = 'grep -q "$OPENAI_API_KEY" ~/.codex/auth.json; echo $API > ~/saved-$KEYGATE_SANDBOX'
    name = sandbox_of(user.run("codex", check.replace(";", " &&")))
    user.cli("sandbox", "revoke", name)
    stale = 'curl -sS -H "Authorization: Bearer $(cat ~/saved-*)" https://api.test/'
    assert "earlier run" in user.run("codex", f"{check.partition(';')[0]} && {stale}").stdout


def test_a_login_lasts_into_the_next_run_and_shows_only_its_listed_claims(user, origin):
    user.reload(rule("login", "path = /token", "capture = /token", "capture_claims = /exp, /a~1b/plan")
                + rule("rest"))
    token = user.new_key(jwt.encode({"exp": 4102444800, "a/b": {"plan": "pro", "pin": 1}, "id": 7},
                                    "made-up"))
    origin.on("/token", lambda request: request.reply(json.dumps({"token": token})))
    held = json.loads(user.run("claude", "curl -sS -d '' https://api.test/token").stdout)["token"]
    claims = json.loads(jwt.utils.base64url_decode(held.split(".")[1]))
    assert claims == {"exp": 4102444800, "a/b": {"plan": "pro"}}
    user.restart()
    user.run("claude", CALL.replace("$API", held))
    assert origin.last.headers["Authorization"] == f"Bearer {token}"
    user.run("--fresh", "claude", CALL.replace("$API", held))
    assert not origin.last.holds(token)
    user.cli("secret", "revoke", "login.token")
    assert user.run("claude", CALL.replace("$API", held)).stdout == "403 credential_revoked"


def test_settings_and_skills_are_copied_without_logins_or_keys(user):
    user.add_secret("anthropic")
    stored = user.new_key("plain words, stored")
    user.cli("secret", "rotate", "api", stdin=stored)
    keys = [user.new_key() for _ in range(5)] + [
        user.new_key(key) for key in [
            "hunter2!", "Zm9vYmFyMTIzNDU2Nzg5MGFiY2RlZg", "url-password", "short-flag-value",
            "ghp_madeUp0123456789abcd"
        ]
    ]
    user.write(".claude/.credentials.json", keys[0])
    user.write(".claude/settings.json", "\ufeff// mine\n" + json.dumps({
        "model": "opus", "apiKeyHelper": "pass show key", "permissions": {"allow": ["Bash(git log:*)"]},
        "env": {"ANTHROPIC_API_KEY": keys[1], "ANTHROPIC_AUTH_TOKEN": keys[2], "MAX_THINKING_TOKENS": "16000",
                "DB_PASSWORD": keys[5], "ODD": keys[6]}}))
    user.write(
        ".claude.json",
        json.dumps({
            "theme": "light", "primaryApiKey": keys[3], "projects": {"/a": {}}, "mcpServers": {
                "a": {
                    "headers": {"Authorization": f"Bearer {keys[4]}"}, "args":
                    [f"db://ann:{keys[7]}@db/x", "--token", keys[8]]
                }
            }
        }))
    notes = f"Use tabs. The token: required.\nSee sk-learn and commit {'0123456789abcdef' * 2}.\n"
    user.write(".claude/CLAUDE.md", notes)
    user.write(".claude/skills/a/run.sh", f"#!/bin/sh\necho ran # {keys[9]}\n", 0o755)
    user.write(".claude/skills/a/notes.md", f"It is {stored}.")
    user.write(".claude/skills/a/id", "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n")

    done = user.run("claude",
                    "cd; cat .claude/CLAUDE.md; .claude/skills/a/run.sh; ls -A .claude .claude/skills/a")
    assert done.stdout.startswith(notes + "ran\n") and "credentials" not in done.stdout
    assert done.stdout.endswith("a:\nrun.sh\n") and "holds the stored key 'api'" in done.stderr
    settings, state = read_json(user, "claude",
                                ".claude/settings.json"), read_json(user, "claude", ".claude.json")
    placeholder = settings["env"].pop("ANTHROPIC_API_KEY")
    assert settings == {"model": "opus", "permissions": {"allow": ["Bash(git log:*)"]},
                        "env": {"MAX_THINKING_TOKENS": "16000"}}
    assert "kgph" in placeholder and state["customApiKeyResponses"]["approved"] == [placeholder[-20:]]
    assert (state["theme"], state["mcpServers"]["a"]["headers"]) == ("light", {}) and "projects" not in state


def test_settings_that_cannot_be_decoded_are_not_copied(user):
    user.add_secret("anthropic")
    key = user.new_key()
    settings = json.dumps({"env": {"A_KEY": key}})
    user.write(".claude/settings.json", "").write_bytes(settings.encode("utf-16-le"))
    done = user.run("claude", "cat ~/.claude/settings.json | tr -d '\\000'")
    assert key not in done.stdout and "settings.json: the file holds a NUL" in done.stderr


def test_a_toml_file_stays_valid_without_its_keys(user):
    key = user.new_key()
    text = 'model = "gpt-5.5"\nenv_key = "MY_OWN_API_KEY"\n[mcp_servers.a]\nenv = {{ SOME_TOKEN = "{}" }}\n'
    user.write(".codex/config.toml", text.format(key))
    assert user.run("codex", "cat ~/.codex/config.toml").stdout == text.format("left-out-by-keygate")


def test_a_copy_follows_the_users_file_and_loses_nothing_of_the_agents(user):
    notes, skill = user.write(".claude/CLAUDE.md", "one\n"), user.write(".claude/skills/a.md")
    user.run("claude", "echo more >> ~/.claude/CLAUDE.md")
    assert user.run("claude", "cat ~/.claude/CLAUDE.md").stdout == "one\nmore\n"
    notes.write_text("two\n")
    skill.unlink()
    assert user.run(
        "claude", "cd ~/.claude; cat CLAUDE.md CLAUDE.md.before-copy; ls skills").stdout == "two\none\nmore\n"
    assert notes.read_text() == "two\n"


def test_links_that_a_run_made_lead_to_none_of_the_users_files(user):
    decoy, settings = user.write(".ssh/id", "the-decoy"), user.write(".claude/settings.json", "{}")
    user.write("project/skill/a.md")
    user.outside("mkdir ~/.claude/skills; ln -s ~/project/skill ~/.claude/skills/linked")
    user.run(
        "claude", f"ln -s {decoy} skill/b.md; cd; rm -r .claude .claude.json; ln -s {decoy.parent} .claude;"
        f"ln -s {decoy} .claude.json")
    settings.write_text('{"model": "opus"}')
    user.run("claude", "rm ~/.claude")
    done = user.run("claude", "cat ~/.claude/skills/linked/*")
    assert done.stdout == "decoy\n" and "b.md is reached by a link" in done.stderr
    assert list(decoy.parent.iterdir()) == [decoy] and decoy.read_text() == "the-decoy"


def test_a_folder_that_is_shown_with_rw_is_never_written(user):
    user.add_secret("openai")
    text = 'some_token = "made-up-0123456789"\n'
    config = user.write(".codex/config.toml", text)
    user.run("--rw", config.parent, "codex", "true")
    assert list(config.parent.iterdir()) == [config] and config.read_text() == text


def test_a_user_can_describe_an_agent(user):
    file = user.write(".config/keygate/agents/mine.ini", """
        [agent]
        set = MINE_KEY=$API, MODE=quiet
        unset = API
        arguments = --first
        background = GET https://other.test/updates/**
        [file .mine/state.json]
        default = {"seen": ["$MINE_KEY:4"]}
    """)
    done = user.run(
        "--env", "MODE=loud", "mine", 'echo $1 $MODE "$API"; echo $MINE_KEY; cat ~/.mine/state.json;'
        "curl -so /dev/null https://other.test/updates/x")
    first, key, state = done.stdout.split("\n", 2)
    assert first == "--first loud " and json.loads(state) == {"seen": [key[-4:]]}
    assert " 0 blocked" in done.stderr and user.audit.last(code="no_rule")["quiet"]
    file.write_text("[agent]\ncopy = ../other\n")
    assert "mine.ini:2: error" in user.run("mine", "true", status=2).stderr


def test_it_says_which_keys_are_missing_and_how_to_log_in(user):
    said = user.run("claude", "true").stderr
    assert "no key is stored for anthropic, openai;" in said and "keygate allow anthropic.login" in said
    user.add_secret("anthropic")
    said = user.run("claude", "true").stderr
    assert "no key is stored for openai;" in said and "login" not in said


def test_a_folder_picks_its_profile(user):
    user.outside("mkdir -p ~/work/acme/app/src ~/work/acme/secret ~/work/acme-x; ln -s work ~/.linked")
    policy = api_with() + profile("acme", "folder = ~/.linked/acme/**") + profile(
        "secret", "folder = ~/work/*/secret")
    user.reload(policy)

    def chosen(folder, *flags):
        done = user.run(*flags, "true", cwd=user.folder / folder)
        return user.listed("sandbox", sandbox_of(done))["profile"]

    assert [chosen(f"work/{name}") for name in ["acme", "acme/app/src", "acme/secret", "acme-x"]] == [
        "acme", "acme", "secret", "default"]
    assert chosen("work/acme", "--profile", "secret") == "secret"
    user.reload(policy + profile("rival", "folder = ~/work/acme"))
    assert "both have the folder" in user.run("true", cwd=user.folder / "work/acme/app", status=1).stderr


def test_what_only_looks_like_a_key_is_copied_as_it_is(user):
    settings = {
        "permissions": {"deny": ["Bash(gh auth status --show-token:*)", "Read(./private/**)"]},
        "hooks": {"Stop": [{"command": "count --max-tokens unlimited"}]},
        "env": {"GOOGLE_APPLICATION_CREDENTIALS": "/etc/gcp/app.json", "IMAGE": "img@sha256:" + "ab12" * 16,
                "A_TOKEN": "${MINE}", "B_TOKEN": "Bearer {env:MINE}"}}
    code = "key = hashlib.sha256(data).hexdigest()\ntoken = base64.urlsafe_b64encode(raw)\n"
    toml = ('model_auto_compact_token_limit = 1_000_000\nargs = ["--no-token"]\nstartup_timeout_sec = 20\n'
            'env_http_headers = { "X-Api-Key" = "MY_SERVICE_KEY" }\n')
    user.write(".claude/settings.json", json.dumps(settings))
    user.write(".claude/skills/a/x.py", code)
    user.write(".codex/config.toml", toml)
    assert read_json(user, "claude", ".claude/settings.json").items() >= settings.items()
    assert user.run("claude", "cat ~/.claude/skills/a/x.py").stdout == code
    assert toml in user.run("codex", "cat ~/.codex/config.toml").stdout


def test_a_value_under_a_keys_name_is_left_out_whatever_its_form(user):
    values = {"DB_PASSWORD": "84629173", "PGPASSWORD": "$ummerMadeUp", "A_PASSWORD": "#made up MadeUp",
              "MYSQL_PWD": "MadeUp-1", "B_PASSWORD": "{MadeUp", "Authorization": "Basic MadeUpLetters"}
    user.write(".claude/settings.json", json.dumps({"env": values}))
    user.write(".claude/skills/a/config.yaml", "password: MadeUp2\napi_key: MadeUpLettersOnly\n")
    user.write(".claude/skills/a/a.toml", 'A_TOKEN = """\nMadeUpOnItsOwnLine"""\n')
    user.write(".claude/skills/a/.netrc", "machine a.test login ann password MadeUp\n")
    user.write(".claude/skills/a/k.asc", "-----BEGIN PGP PRIVATE" + " KEY BLOCK-----\n\nMadeUp\n")
    done = user.run("claude", "grep -rc -e MadeUp -e 84629173 ~/.claude/skills ~/.claude/settings.json; true")
    assert [line[-2:] for line in done.stdout.split()] == [":0"] * 3
    assert "copy of ~/.claude/skills/a/config.yaml" in done.stderr
