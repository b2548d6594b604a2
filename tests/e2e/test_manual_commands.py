"""Each command in an `sh` or `console` block of the manual is typed by a test, or is in NOT_RUN."""

import functools
import json
import os
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import PATIENCE, bearer, mail
from harness.admin import ANY_PORT, admin_address
from harness.approvals import state
from harness.bodies import JSON
from harness.certificates import private_pem
from harness.company import developer_token
from harness.githost import GitHost
from harness.manual import (APPROVALS, AUDIT_LOG, CHECKOUT, CONDITIONS, CONTAINERS, JAIL, KEYS, KUBERNETES,
                            LAPTOPS, PAGES, ROLLOUT, RULES, SCALE, SERVER, START, Reader, sections,
                            steady)
from harness.manual_policies import CONTEXT, STARTER, first_policy, mended, narrowed, policy_in
from harness.oauth import browse

# The page, how the command starts, and why it is not run. Every `tools/...` command need only exist.
NOT_RUN = [
    ("README.md", "export PATH=", "the program under test is on the PATH already"),
    (CONTAINERS, "keytool ", "a JVM is slow to start; test_client_java.py has the recipe"),
    (CONTAINERS, "java ", "the reader's own program; test_client_java.py has the recipe"),
    (CONTAINERS, "mkdir -p ~/.pki", "for a browser"),
    (CONTAINERS, "certutil ", "for a browser"),
    (CONTAINERS, "chromium ", "a browser"),
    (CONTAINERS, "docker ", "needs Docker"),
    (CONTAINERS, "ip ", "needs root, and changes the machine's network"),
    (START, "cpack ", "needs a build; test_install.py makes the package"),
    (START, "sudo", "needs root, and changes the machine; test_install.py installs the package"),
    (AUDIT_LOG, "sudo", "needs root, and changes the machine; test_log_shipping.py has such a folder"),
    (ROLLOUT, "sudo", "needs root; test_rollout.py gives each keygatectl command to a node"),
    (ROLLOUT, "keygate ", "needs a company; test_rollout.py types it"),
    (KUBERNETES, "podman ", "builds an image"),
    (KUBERNETES, "cd conf/deploy", "for kubectl"),
    (KUBERNETES, "kubectl ", "needs a cluster; test_kubernetes.py applies the manifests"),
    (SERVER, "sudo", "needs root, and changes the machine; test_install.py has the service"),
]


def is_listed(command):
    return command.text.startswith("tools/") or any(
        command.page == page and command.text.startswith(start) for page, start, _ in NOT_RUN)


def to_type(page):
    return [command for command in page.commands if not is_listed(command)]


FOLLOWED = set()


def test_every_command_is_typed_or_listed():
    assert {(each.page, each.section) for page in PAGES.values() for each in to_type(page)} == FOLLOWED
    for page, start, _ in NOT_RUN:
        assert any(command.text.startswith(start) for command in PAGES[page].commands), f"stale: {start}"


def follows(name, *headings):
    """The test gets a `reader` of those sections of the page, and fails unless it types every command."""
    def decorate(test):
        @functools.wraps(test)
        def to_the_end(reader, **fixtures):
            test(reader, **fixtures)
            assert reader.left == []

        return pytest.mark.parametrize("reader", [(name, headings)], indirect=True, ids=[name])(to_the_end)

    FOLLOWED.update((name, heading) for heading in headings)
    return decorate


@pytest.fixture
def reader(request, release_laptop, origin):
    name, headings = request.param
    commands = [command for command in to_type(PAGES[name]) if command.section in headings]
    made = Reader(release_laptop, origin, PAGES[name], commands)
    made.pin("api.anthropic.com", "api.github.com", "crm.example.com")
    yield made
    made.close()


@pytest.fixture
def user(release_laptop):
    return release_laptop


def open_admin_port(reader, policy):
    reader.laptop.settings["admin_listen"] = ANY_PORT
    reader.adopt(policy)
    url = "http://%s:%d" % admin_address(reader.laptop)
    reader.stand_ins.update(dict.fromkeys(["http://127.0.0.1:8081", "https://keygate.example.com:8081"], url))


def typed_key(user, name):
    user.keys[name] = user.new_key()
    return user.keys[name] + "\n"


CALL_ANTHROPIC = 'curl -sS https://api.anthropic.com/v1/models -H "x-api-key: $ANTHROPIC_API_KEY"'


@follows("README.md", "keygate")
def test_the_first_screen(reader, user, origin):
    user.policy_file.unlink()
    user.cli("init")  # With `serve`, what tools/start does once it has built.
    reader.adopt(user.policy_file.read_text())
    reader.program("claude", CALL_ANTHROPIC)

    reader.type("keygate secret add", stdin=typed_key(user, "anthropic"))
    assert "1 allowed" in reader.type("keygate run -- claude")
    assert origin.last.headers["x-api-key"] == user.keys["anthropic"]
    assert "api.anthropic.com/v1/models" in reader.type("keygate log")
    assert user.explain("GET", "https://docs.example.com/")["decision"] == "allow"
    reader.finish()
    assert user.listed("secret", "anthropic")["state"] == "revoked"

    counts = re.findall(r"(\d+) \[?(?:presets|services)", reader.page.prose)
    assert set(counts) == {str(len(user.json("presets")))}


@follows(START, "run-an-agent", "take-a-key-away")
def test_running_an_agent_and_revoking_its_key(reader, user, origin):
    reader.adopt(STARTER)
    reader.program("claude", f"{CALL_ANTHROPIC}\ncurl -sS -d text https://paste.example.test/new")
    reader.type("keygate secret add", stdin=typed_key(user, "anthropic"))
    summary = re.sub(r"claude-[\w-]+", "claude-app-3f9a1c07", reader.type("keygate run -- claude"))
    assert steady(reader.page.block("text")) in steady(summary)
    assert origin.last.headers["x-api-key"] == user.keys["anthropic"]
    reader.finish()
    assert user.listed("secret", "anthropic")["state"] == "revoked" and not user.json("status")["paused"]


@follows(JAIL, "known-agents")
def test_coding_agents(reader, user):
    reader.adopt(STARTER, "anthropic")
    reader.program("codex", CALL_ANTHROPIC)
    reader.finish()
    assert user.explain("POST", "https://auth.openai.com/oauth/token")["decision"] == "allow"

    user.write(".config/keygate/agents/crm-bot.ini", reader.page.block("text", "describing-another-agent"))
    reader.program("crm-bot", "echo $CRM_BOT_KEY; cat ~/.crm-bot/state.json")
    assert user.run("crm-bot").stdout.count("kgph") == 1


@follows(START, "allow-what-was-refused")
def test_allowing_what_was_refused(reader, user):
    reader.pin("notes.example.com", "mirror.example.com")
    reader.adopt(STARTER)
    user.write(".config/pip/pip.conf", "[global]\nindex-url = https://mirror.example.com/simple\n")
    agent = user.sandbox()
    request = agent.post("https://notes.example.com/v1/notes/4711").json()["request_id"]
    reader.stand_ins["5d41402abc4b2a76"] = request
    assert "path = /v1/notes/*" in reader.type("keygate explain", status=1)
    reader.finish()
    assert agent.post("https://notes.example.com/v1/notes/12").status == 200
    assert agent.get("https://mirror.example.com/simple/widget/").status == 200


@follows("certs/README.md", "using-a-company-ca", "steps")
def test_a_company_ca(reader, user, origin):
    reader.folder = user.policy_file.parent
    reader.save("intermediate.cnf", (CHECKOUT / "certs/intermediate.cnf").read_text())
    reader.finish()
    reader.adopt(reader.page.block("ini") + first_policy(), "crm")
    assert (user.home / "public/ca.pem").read_text() == (reader.folder / "root.crt").read_text()
    agent = user.sandbox()
    assert agent.get("https://crm.example.com/v2/deals/7").status == 200
    assert "permitted subtree violation" in agent.run("curl", "-sS", "https://api.test/", status=60).stderr


@follows(SERVER, "administering-from-elsewhere")
def test_the_admin_api(reader, user):
    open_admin_port(reader, STARTER)
    assert '"running"' in reader.type("curl --unix-socket")
    reader.finish()
    assert user.json("status")["paused"] and reader.env["KEYGATE_TOKEN"].startswith("kg_admin_")


@follows(RULES, "from-watching-to-enforcing")
def test_writing_an_allowlist(reader, user):
    reader.folder = user.policy_file.parent
    reader.pin("docs.example.com", "metrics.example.com")
    reader.adopt(reader.page.block("ini", "watch"), "crm")
    agent = user.sandbox()
    key = bearer(agent.env["CRM_TOKEN"])

    def wait_until_logged():
        """`diff` lists requests in the order of their `response` lines, which workers write a little late."""
        user.audit.wait_for(event="response", id=user.audit.last(event="request")["id"])

    for path in ["articles/2041", "articles/977", "search?q=refund"]:
        agent.get(f"https://docs.example.com/{path}")
        wait_until_logged()
    for deal in [1041, 1187]:
        agent.get(f"https://crm.example.com/v2/deals/{deal}", key)
    agent.post("https://crm.example.com/v2/deals/1041/notes", key | JSON, '{"visibility": "internal"}')
    agent.request("DELETE", "https://crm.example.com/v2/deals/1187", key)
    wait_until_logged()
    agent.post("https://metrics.example.com/v1/events")
    reader.type("keygate learn")

    wide = sections(reader.page.block("ini", "watch"))["rule crm-any"]
    careless = reader.save("careless.ini", f"{narrowed()}rules = crm-any\n[rule crm-any]\n{wide}")
    assert reader.page.block("text") in user.cli("check", "--config", careless).output

    reader.save("new.ini", narrowed())  # With a pin, `explain` would show its address.
    reader.type("keygate explain", status=1)
    reader.save("new.ini", reader.localised(narrowed()))
    reader.save("tests.ini", reader.page.block("ini", "test"))
    reader.type("keygate test", status=1)
    reader.save("keygate.ini", reader.localised(mended()))
    reader.finish()


@follows(APPROVALS, "deciding")
def test_approvals(reader, user, origin):
    reader.pin("gmail.googleapis.com")
    reader.adopt(reader.page.block("ini"), "gmail")
    reader.env["EDITOR"] = str(reader.program("edit", 'sed -i s/morning/evening/ "$1"'))
    agents = [user.sandbox(name) for name in ["one", "two"]]

    def queue_a_mail(agent):
        response = agent.post("https://gmail.googleapis.com/gmail/v1/users/me/messages/send",
                              bearer(agent.env["GMAIL_ACCESS_TOKEN"]) | JSON,
                              mail.raw(mail.message("To: ann@acme.example")))
        item = response.json()["status_url"].rpartition("/")[2]
        reader.stand_ins[" ID"] = f" {item}"
        return item

    queue_a_mail(agents[0])
    assert "ann@acme.example" in reader.type("keygate pending")
    reader.type("keygate approve")
    item = queue_a_mail(agents[0])
    reader.type("keygate approve ID --body")
    assert state(user, item) == "sent" and "Good evening" in (reader.folder / "draft.txt").read_text()
    for agent in agents:
        queue_a_mail(agent)
        reader.type("keygate approve")
    reader.finish()
    assert len(origin.requests) == 4 and len(user.json("grant", "list")) == 1


@follows(AUDIT_LOG, "searching", "rotating", "verifying")
def test_the_audit_log(reader, user):
    reader.adopt(narrowed(), "crm")
    agent = user.sandbox()
    agent.get("https://crm.example.com/v2/deals/7?fields=name", bearer(agent.env["CRM_TOKEN"]))
    logged = [user.audit.last(event="request"), user.audit.wait_for(event="response")]
    assert [list(json.loads(line)) for line in reader.page.block("json").splitlines()] == [*map(list, logged)]

    agent.get("https://denied.test/")
    assert "denied.test" in reader.type("keygate log --sandbox")
    follower = user.start(*reader.take("keygate log --follow"), stdout=subprocess.PIPE)
    assert "seq" in json.loads(follower.stdout.readline())
    reader.folder = user.home
    reader.finish()
    agent.get("https://denied.test/")
    assert "opens_file" in user.audit.lines()[0]


@follows(AUDIT_LOG, "a-whole-fleet")
def test_a_collectors_file(reader, user):
    reader.adopt(narrowed(), "crm")
    agent = user.sandbox("agent", "--owner", "alice")
    agent.get("https://crm.example.com/v2/deals/7", bearer(agent.env["CRM_TOKEN"]))
    user.stop()
    reader.save("fleet.jsonl", user.audit.path.read_text() * 2)
    reader.save("leaked.txt", user.keys["crm"])
    assert reader.type("keygate log --file").count("/v2/deals/7") == 1
    assert "Its uses, by these files" in reader.type("keygate identify")
    assert "intact" in reader.type("keygate log verify")


@follows(KEYS, "rotating-and-revoking")
def test_the_life_of_a_key(reader, user):
    reader.adopt(first_policy())
    reader.type("keygate secret add", stdin=typed_key(user, "crm"))
    reader.save("leaked.txt", user.keys["crm"])
    reader.save("new-key.txt", user.new_key())
    user.sandbox()
    assert "crm" in reader.type("keygate identify")
    assert user.listed("secret", "crm")["state"] == "revoked"


@follows(KEYS, "client-certificates")
def test_storing_a_client_certificate(reader, user, authority):
    reader.adopt(reader.page.block("ini", "client-certificates") + "[profile default]\nrules = ledger\n")
    certificate, key = authority.client("ledger")
    reader.save("client.crt", certificate)
    reader.save("client.key", key)
    assert "It expires" in reader.type("cat client.crt")
    assert user.listed("secret", "ledger")["state"] == "active"


@follows(APPROVALS, "the-console")
def test_opening_the_console(reader):
    reader.adopt(STARTER)
    assert re.search(r"http://127\.0\.0\.1:\d+/#login=", reader.type("keygate console"))


@follows(CONTAINERS, "a-container", "a-vm", "a-ci-job")
def test_containers_vms_and_ci(reader, user, origin):
    reader.adopt(STARTER, "anthropic")
    reader.stand_ins.update({"10.77.0.1:8080": "%s:%d" % user.address, "/keygate >": f"{user.home}/public >"})
    reader.type("keygate sandbox create vm")
    assert "ANTHROPIC_API_KEY=" in (reader.folder / "agent.env").read_text()
    assert user.listed("sandbox", "vm")["from"] == "10.77.0.2/32"

    # `--from` takes no loopback address, so the guest is played by a sandbox that has a login.
    reader.save("vm.env", user.cli("sandbox", "create", "guest").stdout)
    host = reader.env
    reader.type("curl")
    assert origin.last.headers["x-api-key"] == user.keys["anthropic"]

    reader.env = dict(host, REAL_KEY=user.new_key())
    reader.save("ci/keygate.ini", reader.localised(STARTER))
    reader.save("agent-task", f"#!/bin/sh\n{CALL_ANTHROPIC}\n", 0o755)
    try:
        reader.finish()
    finally:
        if os.path.isdir(home := reader.env.get("KEYGATE_HOME", "")):
            user.cli("stop", "--home", home)
    assert origin.last.headers["x-api-key"] == reader.env["REAL_KEY"]
    assert "/v1/models" in (reader.folder / "keygate-audit.jsonl").read_text()


@follows(KEYS, "tokens-that-expire")
def test_logins_apps_and_service_accounts(reader, user, origin):
    reader.pin("login.crm.example")
    reader.adopt("".join(reader.page.block("ini", heading)
                         for heading in ["oauth-20", "github-apps", "google-service-accounts"]))
    tokens = {"access_token": user.new_key(), "refresh_token": user.new_key(), "token_type": "Bearer"}
    origin.on("/token", lambda request: request.reply(json.dumps(tokens), headers=JSON))

    login = user.start(*reader.take("keygate secret login"), stdin=subprocess.PIPE, stderr=subprocess.STDOUT,
                       stdout=subprocess.PIPE, text=True)
    print(user.new_key(), file=login.stdin, flush=True)
    login.stdin.close()
    url = next(found[0] for line in login.stdout if (found := re.search(r"https://\S+", line)))
    asked = parse_qs(urlsplit(url).query)
    browse(f"{asked['redirect_uri'][0]}?code=made-up&state={asked['state'][0]}")
    assert login.wait(PATIENCE) == 0

    key = private_pem(rsa.generate_private_key(65537, 2048)).decode()
    reader.save("app.private-key.pem", key)
    reader.save("service-account.json", json.dumps(
        {"type": "service_account", "client_email": "agent@acme.example", "private_key": key}))
    reader.finish()
    assert [secret["state"] for secret in user.json("secret", "list")] == ["active"] * 3


@follows(SCALE, "many-nodes")
def test_a_revocation_with_one_node_lost(reader, user, origin, postgres, homes):
    policy, store = "[service github]\n[profile default]\nrules = github\n", postgres.new_database()
    user.settings["store"], user.env["KEYGATE_NODE"] = store, "gate-1"
    user.policy_file.write_text(reader.localised(policy))
    user.cli("init")
    reader.adopt(policy, "github")
    for name in ["gate-2", "gate-3"]:
        node = homes(name, quick=True)
        node.env["KEYGATE_NODE"] = name
        node.init(policy, user.home / "master.key", store=store).serve()
    agent, feed = user.sandbox(), origin.feed("/user")
    for _ in range(2):
        agent.get("https://api.github.com/user", bearer(agent.env["GITHUB_TOKEN"]), stream=True)
    feed.wait_until_open(2)
    node.kill()
    reader.finish()


@follows(SERVER, "monitoring", "backing-up-and-restoring", "rotating-the-ca")
def test_operations(reader, user, postgres):
    open_admin_port(reader, first_policy())
    user.add_secret("crm")
    metrics = reader.type("curl")
    rows = PAGES["docs/formats.md"].table("After `keygate_`")
    listed = {name for row in rows for name in re.findall(r"\w+", row[0])}
    assert set(re.findall(r"# TYPE keygate_(\w+)", metrics)) == listed

    reader.type("keygate backup")
    user.stop()
    reader.save("monday-master.key", (user.home / "master.key").read_text(), 0o600)
    for lost in [user.home / "master.key", *user.home.glob("store.db*")]:
        lost.unlink()
    reader.type("keygate restore")

    user.serve()
    user.settings["store"] = postgres.new_database()
    edited = reader.save("edited.ini", reader.localised(first_policy()))
    reader.env["EDITOR"] = str(reader.program("edit", f'cp {edited} "$1"'))
    reader.type("keygate stop")
    user.wait_for_exit()
    assert reader.take("keygate serve") == ["keygate", "serve"]
    user.serve()
    reader.finish()
    status = user.json("status")
    assert status["store"] == "postgresql" and status["next_ca"]
    assert user.listed("secret", "crm")["state"] == "active"


@follows(SCALE, "many-users")
def test_many_users(reader, user):
    open_admin_port(reader, reader.page.block("ini"))
    reader.type("keygate secret add", stdin=typed_key(user, "github"))
    [script] = [block.text for block in reader.page.blocks if block.text.startswith("#!")]
    reader.save("enrol", script, 0o755)
    for owner in ["alice", "bob"]:
        reader.save(f"{owner}.key", user.new_key())
    assert reader.type("keygate explain", status=1).startswith("deny (no_rule)")
    reader.finish()
    assert "GITHUB_TOKEN=" in (reader.folder / "bob.env").read_text()
    assert "BEGIN CERTIFICATE" in (reader.folder / "bundle.pem").read_text()
    assert {each["owner"]: each["state"] for each in user.json("secret", "list")} == {
        "alice": "revoked", "bob": "active"}


@follows(RULES, "your-first-rule")
def test_a_first_rule(reader, user, origin):
    reader.adopt(first_policy())
    assert "1 passed" in reader.type("keygate test")
    reader.type("keygate secret add", stdin=typed_key(user, "crm"))
    agent = user.sandbox()
    agent.get("https://crm.example.com/v2/deals/7", bearer(agent.env["CRM_TOKEN"]))
    assert origin.last.headers["authorization"] == f"Bearer {user.keys['crm']}"


@follows(RULES, "writing-a-preset")
def test_writing_a_preset(reader, user):
    reader.save("conf/presets/crm.ini", reader.page.block("ini", "writing-a-preset"))
    reader.save("crm.yaml", reader.page.block("text", "importing-an-openapi-file"))
    reader.finish()
    user.write(user.policy_file.parent / "crm.ini", (reader.folder / "crm.ini").read_text())
    reader.adopt(policy_in(RULES, "importing-an-openapi-file"))
    verdicts = [user.explain(method, "https://crm.example.com/v2/deals/7") for method in ["GET", "DELETE"]]
    assert [verdict["decision"] for verdict in verdicts] == ["allow", "deny"]
    listed = [re.search(r"`(.*)`", row[0])[1] for row in PAGES["docs/presets.md"].table("Preset")]
    assert sorted(listed) == sorted(preset["name"] for preset in user.json("presets"))


@follows(RULES, "what-the-agent-is-told")
def test_what_the_agent_is_told(reader, user):
    reader.adopt(first_policy())
    agent = user.sandbox()
    refusal = agent.get("https://crm.example.com/v2/deals/export")
    head, _, body = reader.page.block("http").partition("\n\n")
    assert steady(refusal.body.decode()) == steady(body)
    for name, value in (line.split(": ") for line in head.splitlines()[1:]):
        assert refusal.headers[name] == value
    reader.env.update(agent.env)
    assert '"rules"' in reader.type("curl http://keygate.internal/")


@follows(CONDITIONS, "git-pushes")
def test_a_refused_push(reader, user, origin, tmp_path):
    reader.pin("git.example.com")
    reader.adopt("[profile default]\nrules = push-handshake, push\n" + policy_in(CONDITIONS, "git-pushes"))
    agent = user.sandbox()
    host = GitHost(origin, tmp_path / "git", "made-up", "acme/app.git")
    host.login = None
    user.outside("git init -qb main; git -c user.name=A -c user.email=a@api.test commit -qm 1 --allow-empty")
    reader.env.update(agent.env)
    reader.type("git push", status=1)


@follows(APPROVALS, "rehearsing-a-run")
def test_a_rehearsal(reader, origin):
    reader.adopt(CONTEXT[APPROVALS, "rehearsing-a-run"] + policy_in(APPROVALS, "rehearsing-a-run"))
    reader.save("agent", "#!/bin/sh\ncurl -fsS https://api.github.com/repos/acme/app/pulls --json {}", 0o755)
    reader.type("keygate run")
    reader.finish()
    [entry] = json.loads((reader.folder / "tried.har").read_text())["log"]["entries"]
    assert entry["_keygate"]["decision"] == "mock" and origin.requests == []


@follows(JAIL, "2-working-in-the-jail")
def test_running_in_a_jail(reader):
    reader.adopt(STARTER, "anthropic")
    reader.program("claude", CALL_ANTHROPIC)
    assert "sandbox work has ended" in reader.type("keygate run --name work")
    assert "Read-only file system" in reader.type("keygate run --ceiling", stdin="touch file\n", status=1)


@follows(LAPTOPS, "running-an-agent")
def test_running_with_a_server_elsewhere(reader, user):
    open_admin_port(reader, STARTER)
    user.add_secret("anthropic")
    reader.program("claude", CALL_ANTHROPIC)
    reader.env["KEYGATE_TOKEN"] = developer_token(user, "ann")
    assert re.search(r"sandbox claude-\S+\.ann has ended. Requests: 1 allowed", reader.type("keygate run"))
