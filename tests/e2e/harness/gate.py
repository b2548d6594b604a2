"""The program under test: its home, its policy, its commands and its server."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess

from .agent import Agent
from .audit import Audit
from .client import Connection
from .policies import API
from .server import Server
from .waiting import PATIENCE

INHERITED = ("PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS")


def section_names(kind, policy):
    return re.findall(rf"^\s*\[{kind} (\S+)\]", policy, re.MULTILINE)


class Gate:
    """`settings` and `hosts` become [proxy] and [hosts] whenever the policy is written.

    Everything that the program prints, and every key and placeholder, is kept for `hygiene.finish`.
    """

    def __init__(self, program, folder, quick_program=None):
        self.program, self.folder, self.quick_program = program, folder, quick_program or program
        self.home = folder / "home"
        self.policy_file = self.home / "keygate.ini"
        self.audit = Audit(self.home / "audit.jsonl")
        self.settings = {"listen": "127.0.0.1:0", "workers": 2}
        self.hosts = {}
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        # No origin here chains to the system's roots, and reading them would be most of a server's start.
        self.env.update(KEYGATE_HOME=str(self.home), HOME=str(folder), SSL_CERT_FILE=os.devnull)
        self.server = None
        self.keys = {}
        self.tampered = False
        self.every_key, self.every_token = set(), set()
        self.outputs, self.connections = [], []

    def launch(self, policy=API, **settings) -> Agent:
        """The usual opening: writes the policy, serves, stores a key for each credential, makes a sandbox."""
        self.write_policy(policy, **settings)
        self.serve()
        for credential in section_names("credential", policy):
            if credential not in self.keys:
                self.add_secret(credential, program=self.quick_program)
        return self.sandbox(program=self.quick_program)

    def init(self, policy=API, master_key=None, **settings):
        """The policy comes first, since it says where the store is. `master_key` is a file to copy."""
        self.home.mkdir(mode=0o700)
        if master_key:
            shutil.copy(master_key, self.home)
        self.write_policy(policy, **settings)
        self.cli("init")
        return self

    # The policy

    def compose(self, policy):
        """The whole file. A policy with no default profile gets one that lists all its rules in order."""
        lines = ["[proxy]"] + [f"{key} = {value}" for key, value in self.settings.items()]
        lines += ["[hosts]"] + [f"{name} = {address}" for name, address in self.hosts.items()]
        lines += [line.strip() for line in policy.splitlines()]
        if "default" not in section_names("profile", policy):
            rules = section_names("rule", policy)
            lines += ["[profile default]", f"rules = {', '.join(rules)}" if rules else "default = deny"]
        return "\n".join(lines) + "\n"

    def write_policy(self, policy, **settings):
        self.settings.update(settings)
        self.policy_file.write_text(self.compose(policy), encoding="utf-8")

    def reload(self, policy, *flags, status=0, **settings):
        self.write_policy(policy, **settings)
        return self.cli("reload", *flags, status=status)

    # Commands

    def command(self, *arguments):
        return [self.program, *map(str, arguments)]

    def chore(self, *arguments):
        """A command that every test repeats. Under the sanitizers it would take several times as long."""
        self.cli(*arguments, program=self.quick_program)

    def cli(self, *arguments, stdin="", status=0, program=None):
        """Runs a command and checks its exit status, unless `status` is None."""
        command = [program if program and word is self.program else word for word in self.command(*arguments)]
        done = subprocess.run(command, input=stdin, env=self.env, cwd=self.folder, capture_output=True,
                              encoding="utf-8", errors="replace", timeout=2 * PATIENCE)
        done.output = done.stdout + done.stderr
        self.outputs.append(done.output)
        assert status is None or done.returncode == status, f"keygate {arguments}: {done.output}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def listed(self, noun, name):
        """One entry of `secret list` or `sandbox list`."""
        [entry] = [entry for entry in self.json(noun, "list") if entry["name"] == name]
        return entry

    def explain(self, *arguments):
        done = self.cli("explain", "--json", *arguments, status=None)
        assert done.stdout, done.stderr
        verdict = json.loads(done.stdout)
        assert done.returncode == (0 if verdict["decision"] == "allow" else 1)
        return verdict

    def new_key(self, key=None):
        """A made-up key, which from now on must not show up anywhere."""
        key = key or f"sk-made-up-{secrets.token_hex(16)}"
        self.every_key.add(key)
        return key

    def add_secret(self, name="api", *flags, key=None, program=None):
        self.keys[name] = self.new_key(key)
        self.cli("secret", "add", name, *flags, stdin=self.keys[name] + "\n", program=program)
        return self.keys[name]

    def rotate_secret(self, name="api", *flags):
        """Returns the command's JSON report. The new key is in `keys`."""
        self.keys[name] = self.new_key()
        return self.json("secret", "rotate", name, *flags, stdin=self.keys[name] + "\n")

    def sandbox(self, name="agent", *flags, program=None) -> Agent:
        created = self.cli("sandbox", "create", name, *flags, "--format", "json", program=program)
        env = json.loads(created.stdout)
        agent = Agent(self, name, env)
        placeholders = [value for value in env.values() if re.fullmatch(r"[\w-]{20,}", value)]
        self.every_token.update(filter(None, [agent.token, *placeholders]))
        return agent

    # The server

    def serve(self, *flags, env=None):
        """Starts the server, unless it is running already."""
        if self.server is None:
            self.server = Server(self.command("serve", *flags), {**self.env, **(env or {})}, self.folder)
            self.server.wait_until_ready()

    @property
    def address(self):
        server = self.server
        if not (server and server.addresses):
            raise ConnectionRefusedError("it is not serving")
        return server.addresses[0]

    def connect(self, source=None, address=None) -> Connection:
        self.connections.append(Connection(address or self.address, source))
        return self.connections[-1]

    def hang_up(self):
        while self.connections:
            self.connections.pop().close()

    def wait_for_exit(self, status=0):
        server, self.server = self.server, None
        exit_status = server.wait()
        self.outputs.append(server.stdout + server.stderr)
        assert exit_status == status or server.pid != server.process.pid, server.stderr

    def stop(self):
        """Hangs up every client first, since the server would wait for their requests."""
        self.hang_up()
        if self.server:
            self.server.signal(signal.SIGTERM)
            self.wait_for_exit()

    def kill(self):
        self.server.signal(signal.SIGKILL)
        self.wait_for_exit(-signal.SIGKILL)

    def restart(self):
        self.stop()
        self.serve()

    def hand_over_server(self):
        report = self.json("restart", program=self.quick_program)
        self.server.follow(report["pid"])
        assert report["overlapped"]

    def crash_and_restart(self):
        self.kill()
        self.serve()
