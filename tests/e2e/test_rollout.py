"""The chapter on rolling out, followed in two network namespaces: the company's, and a laptop's."""

import contextlib
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import PATIENCE, namespace, oidc, wait_for
from harness.company import forget_init
from harness.desk import AGENT_PATIENCE, SCRIPTS, copy_agents
from harness.jail import Reader
from harness.manual import PAGES, ROLLOUT, sections
from harness.models import DONE, Models
from harness.waiting import let_time_pass

PAGE = PAGES[ROLLOUT]
COMPANY, LAPTOP = "10.78.0.1", "10.78.0.2"
ALICE = oidc.person("alice", "engineering")
CALL = 'curl -sSN https://api.anthropic.com/v1/models -H "x-api-key: $ANTHROPIC_API_KEY"'


def typed(start):
    """The arguments of the page's keygate command that starts so."""
    [words] = [shlex.split(each.text, comments=True) for each in PAGE.commands if start in each.text]
    return words[2:] if words[0] == "sudo" else words[1:]


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.kill()


class Company:
    """All but the provider and the balancer listen on loopback, which the laptop cannot reach."""

    def __init__(self, request, stack):
        request.getfixturevalue("postgres")  # first, so that it is stopped last
        self.folder, self.authority, self.origin, self.laptop = map(
            request.getfixturevalue, ["tmp_path", "authority", "origin", "laptop"])
        self.laptop.prefix[:0] = stack.enter_context(namespace.second_network(COMPANY, LAPTOP))
        namespace.resolve({"keygate.example.com": COMPANY, "login.example.com": COMPANY}, self.folder)
        self.provider = stack.enter_context(contextlib.closing(
            oidc.Provider(self.authority, "login.example.com", 443, server_host="keygate.example.com")))
        self.provider.url = "https://login.example.com"
        self.a, self.b = self.start_nodes(request.getfixturevalue("fleet"))
        stack.enter_context(self.start_balancer())
        forget_init(self.laptop)
        self.laptop.env["SSL_CERT_FILE"] = str(self.laptop.settings["upstream_ca"])
        wait_for(self.is_ready, "the balancer")

    def start_nodes(self, fleet):
        parts = sections(PAGE.block("ini").replace("client_id = keygate", f"client_id = {oidc.CLIENT_ID}"))
        settings = dict(re.findall(r"(?m)^(admin_url|enforce) = (.*)", parts.pop("proxy")))
        policy = "".join(f"[{name}]\n{lines}" for name, lines in parts.items())
        pair = self.authority.mint(["keygate.example.com"], 30)
        for port in 8091, 8092:
            node = fleet.add(policy, admin_cert=pair, admin_key=pair, run_lease="15s", **settings)
            node.hosts["login.example.com"] = f"{COMPANY}:443"
            node.hosts["api.anthropic.com"] = self.origin.address
            node.write_policy(policy, admin_listen=f"127.0.0.1:{port}")
            node.serve()
        return fleet.nodes

    def start_balancer(self):
        settings = PAGE.block("haproxy")
        for number, node in enumerate([self.a, self.b], 1):
            settings = settings.replace(f"gate-{number}.example.com:8081", node.settings["admin_listen"])
        (self.folder / "haproxy.cfg").write_text(settings)
        return running("haproxy", "-db", "-n", "100", "-f", self.folder / "haproxy.cfg")

    def is_ready(self):
        probe = ["curl", "-s", "https://keygate.example.com:8081/readyz"]
        return self.laptop.execute(probe, status=None).stdout.strip() == "ok"

    def log_in(self, status=0):
        """curl is the browser."""
        self.provider.users[ALICE["sub"]] = ALICE
        login = self.laptop.start(self.laptop.program, *typed("keygate login"), stdin=subprocess.DEVNULL,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        said = Reader(login.stdout)
        url = said.expect(r"  (https://login\S+)\n")[1]
        self.laptop.execute(["curl", "-sSL", "--fail-with-body", f"{url}&user={ALICE['sub']}"])
        said.read_to_end()
        assert login.wait(PATIENCE) == status, said.text
        return said.text

    def set_up(self):
        """Up to the laptop's first run. Returns the company's key."""
        key = self.a.add_secret(typed("secret add anthropic")[-1])
        assert {node["name"] for node in self.b.json(*typed("keygatectl status"))["nodes"]} == {"a", "b"}
        self.log_in()
        self.laptop.cli(*typed("secret add github"), stdin=self.a.new_key())
        assert self.b.listed("secret", "github")["owner"] == "alice"
        return key

    def nodes_that_served(self):
        return [node for node in (self.a, self.b) if node.audit.lines(event="request", owner="alice")]


@pytest.mark.namespace
def test_a_laptop_works_through_two_nodes_until_its_owner_is_revoked(tmp_path, request):
    with contextlib.ExitStack() as stack:
        company = Company(request, stack)
        laptop, origin, a, b = company.laptop, company.origin, company.a, company.b
        company.provider.lifetime = 5  # so that the run needs the login to be refreshed
        key = company.set_up()
        assert laptop.execute(["curl", "-s", f"https://{origin.address}"], status=None).returncode == 7

        with laptop.jail() as jail:
            wait_for(lambda: jail.sh(CALL) == "ok" and len(company.nodes_that_served()) == 2, "both nodes")
            assert origin.last.headers["x-api-key"] == key and key not in jail.variables().values()
            assert jail.curl("https://pastebin.example/") == "403 denied"
            refreshes = company.provider.paths.count("/token")

            feed = origin.feed("/v1/models")
            jail.send(CALL)
            jail.output.expect("data: first")
            for node in a, b:
                node.server.follow(node.json(*typed("keygatectl restart"))["pid"])
            wait_for(lambda: company.provider.paths.count("/token") > refreshes, "the run to refresh")
            feed.send(b"data: after the restarts\n\n")
            jail.output.expect("after the restarts")

            b.cli(*typed("revoke --owner"))
            assert jail.receive()[0] != 0
            calls = len(origin.requests)
            jail.attempt(CALL)
            assert len(origin.requests) == calls

        assert "barred" in company.log_in(status=1)
        a.cli(*typed("bar lift"))
        origin.on("/v1/models", lambda request: request.reply())
        let_time_pass(1)  # A token's times are whole seconds, and one of the revocation's second is refused.
        company.log_in()
        assert laptop.run("sh", "-c", CALL).stdout == "ok"
        kept = [path.read_bytes() for path in laptop.folder.rglob("*") if path.is_file()]
        assert kept and not any(key.encode() in text or b"PRIVATE KEY" in text for text in kept)


@pytest.mark.agents
@pytest.mark.namespace
@pytest.mark.timeout(600)
def test_claude_code_commits_through_two_nodes_and_a_revocation_cuts_its_stream(tmp_path, request):
    with contextlib.ExitStack() as stack:
        company = Company(request, stack)
        laptop, origin = company.laptop, company.origin
        agents = copy_agents(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="keygate-agents-"))))
        laptop.env.update(PATH=f"{agents}:{laptop.env['PATH']}", LANG="C.UTF-8", SHELL="/bin/bash")
        laptop.outside("git config --global user.name Alice; git config --global user.email a@example.com;"
                       "git init -qb main; echo one > file; git add .; git commit -qm First")
        key, models = company.set_up(), Models(origin, SCRIPTS)

        task = [laptop.program, *typed("run -- claude")]
        task += ["--dangerously-skip-permissions", "-p", "TASK-commit"]
        done = laptop.execute(task, seconds=AGENT_PATIENCE)
        assert DONE in done.stdout and laptop.outside("git log -1 --format=%s") == "Second"
        assert models.calls and all(call.holds(key) for call in models.calls)

        feed = origin.feed("/v1/messages", silent=True)
        laptop.start(*task, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        feed.wait_until_open(1)
        company.a.cli(*typed("revoke --owner"))
        feed.wait_until_open(0)
        served = company.nodes_that_served()
        wait_for(lambda: any(node.audit.lines(end="cut") for node in served), "the cut stream's line")
