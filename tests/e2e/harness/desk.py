"""A developer's laptop with the starter policy, a repository, and real coding agents on its PATH."""

import re
import shlex
import subprocess
import time
from pathlib import Path

from .githost import GitHost
from .laptop import AS_USER
from .models import Models
from .node import copy_node
from .waiting import let_time_pass, wait_for

BUILD = Path(__file__).resolve().parents[3] / "build"
AGENT_PATIENCE = 90
HOSTS = ["api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com", "chatgpt.com",
         "generativelanguage.googleapis.com", "github.com", "api.github.com"]
SCRIPTS = {
    "commit": "echo two >> file && git commit -qam Second",
    "push": "git push origin HEAD:refs/heads/agent/work",
}


def copy_agents(folder):
    """The laptop's user may not be able to enter the checkout."""
    subprocess.run(["cp", "--archive", "--reflink=auto", BUILD / "agents", folder], check=True)
    return f"{folder}/agents/bin:{copy_node(folder)}"


class Desk:
    """The policy is the one that `init` writes, with only pins and the test's own CA and resolver added."""

    def __init__(self, laptop, origin, agents_path):
        self.laptop, self.origin = laptop, origin
        laptop.env.update(PATH=f"{agents_path}:{laptop.env['PATH']}", LANG="C.UTF-8", SHELL="/bin/bash")
        laptop.use_starter_policy(dict.fromkeys(HOSTS, origin.address))
        laptop.serve()
        self.models = Models(origin, dict(SCRIPTS))
        self.github = GitHost(origin, laptop.disk / "github", laptop.add_secret("github"), "acme/app.git",
                              "x-access-token")
        laptop.outside("git config --global user.name Ann; git config --global user.email ann@example.test;"
                       "git init -qb main; echo one > file; git add .; git commit -qm First;"
                       "git remote add origin git@github.com:acme/app.git")

    def run(self, *command, **options):
        return self.laptop.run(*command, seconds=AGENT_PATIENCE, **options)

    def subjects(self):
        return self.laptop.outside("git log --format=%s").splitlines()


class Screen:
    """`keygate run` under tmux. After the command ends, its last screen stays."""

    def __init__(self, laptop, *arguments):
        self.laptop, self.socket = laptop, laptop.folder / f"tmux-{time.monotonic_ns()}"
        command = shlex.join([str(laptop.program), "run", *arguments])
        self._tmux("new-session", "-d", "-x", "160", "-y", "50", f"{command}; echo ended with $?; exec cat")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.laptop.outputs.append(self.text)
        self._tmux("kill-server")

    def _tmux(self, *arguments):
        return subprocess.run([*AS_USER, "tmux", "-S", self.socket, *arguments], cwd=self.laptop.project,
                              env=self.laptop.env, check=True, capture_output=True, text=True).stdout

    @property
    def text(self):
        return self._tmux("capture-pane", "-p", "-J")

    def wait_until(self, condition):
        wait_for(condition, lambda: f"this screen to change:\n{self.text}", AGENT_PATIENCE, interval=0.1)

    def expect(self, pattern):
        self.wait_until(lambda: re.search(pattern, self.text))

    def press(self, *keys):
        """Agents drop a key that comes just as a question appears, and take a quick Enter as a paste."""
        for key in keys:
            let_time_pass(1)
            self._tmux("send-keys", key)

    def say(self, text):
        self.press(text)
        self.expect(re.escape(text[:20]))
        self.press("Enter")
