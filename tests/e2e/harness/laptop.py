"""An unprivileged user's machine: a home folder with keygate's usual folders in it, and a project."""

import contextlib
import functools
import json
import os
import pwd
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from . import hygiene, namespace
from .audit import Audit
from .gate import Gate
from .jail import Jail, Terminal
from .policies import API
from .waiting import PATIENCE, wait_for

SYSTEM_PATH = "/usr/bin:/bin"


def unused_uid():
    taken = {user.pw_uid for user in pwd.getpwall()}
    return next(uid for uid in range(61000, 65000) if uid not in taken)


IS_ROOT = os.geteuid() == 0 and not namespace.inside()
UID = unused_uid() if IS_ROOT else os.geteuid()
AS_USER = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"] if IS_ROOT else []
if namespace.inside():
    AS_USER = namespace.AS_ORDINARY_USER


@functools.cache
def has_user_namespaces():
    return subprocess.run([*AS_USER, "unshare", "-rn", "true"], cwd="/", capture_output=True).returncode == 0


def open_laptop(program, authority, origin, resolver):
    if not has_user_namespaces():
        pytest.skip("needs unprivileged user namespaces, which are not available")
    # Not under tmp_path, which only pytest's own user may enter.
    with tempfile.TemporaryDirectory(prefix="keygate-") as disk:
        laptop = Laptop(program, Path(disk).resolve())
        roots = laptop.write(laptop.disk / "origin-root.pem", authority.root_file.read_text())
        laptop.settings.update(dns=resolver.address, upstream_ca=roots)
        laptop.hosts.update(dict.fromkeys(["api.test", "other.test", "denied.test"], origin.address))
        laptop.cli("init")
        laptop.write_policy(API)
        yield laptop
        laptop.shut_down()


class Laptop(Gate):
    """`folder` is the user's home, `home` keygate's state, and `project` where commands start."""

    def __init__(self, program, disk):
        (disk / "bin").mkdir()
        super().__init__(Path(shutil.copy(program, disk / "bin/keygate")), disk / "user")
        self.disk, self.project = disk, self.folder / "project"
        self.home = self.folder / ".local/state/keygate"
        self.policy_file = self.folder / ".config/keygate/keygate.ini"
        self.audit = Audit(self.home / "audit.jsonl")
        del self.env["KEYGATE_HOME"], self.env["SSL_CERT_FILE"]
        self.env["PATH"] = f"{SYSTEM_PATH}:{self.program.parent}"
        self.prefix = list(AS_USER)  # of every command
        self._started = []
        self.project.mkdir(parents=True)
        self.hand_over(self.project)

    def command(self, *arguments):
        return [*self.prefix, *super().command(*arguments)]

    def open(self, policy=API):
        """The usual opening: writes the policy, serves, and stores the key of `api`."""
        self.write_policy(policy)
        self.serve()
        self.add_secret()

    def use_starter_policy(self, hosts):
        self.policy_file.unlink()
        self.cli("init")
        settings = "\n".join(f"{key} = {value}" for key, value in self.settings.items())
        pins = "".join(f"{name} = {address}\n" for name, address in hosts.items())
        starter = self.policy_file.read_text().replace("listen = 127.0.0.1:8080", settings)
        self.policy_file.write_text(f"{starter}\n[hosts]\n{pins}")

    # The user's files

    def hand_over(self, path):
        """Gives the user something that the test made, and the folders above it."""
        for each in [path, *path.parents]:
            if IS_ROOT and each.is_relative_to(self.disk):
                os.lchown(each, UID, UID)
        return path

    def write(self, path, text="decoy\n", mode=0o644):
        """A relative path starts at the user's home."""
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return self.hand_over(path)

    # The user's commands

    def execute(self, command, cwd=None, stdin="", status=0, seconds=PATIENCE):
        done = subprocess.run([*self.prefix, *map(str, command)], cwd=cwd or self.project, env=self.env,
                              input=stdin, capture_output=True, text=True, errors="replace",
                              start_new_session=True, timeout=seconds)
        self.outputs.append(done.stdout + done.stderr)
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def outside(self, script, **options):
        """Runs a shell script in no jail, and returns what it printed."""
        return self.execute(["sh", "-ec", script], **options).stdout.strip()

    def run(self, *arguments, **options):
        return self.execute([self.program, "run", *arguments], **options)

    def start(self, *command, cwd=None, **options):
        """Starts a process of the user's, which ends with the test at the latest."""
        self._started.append(subprocess.Popen([*self.prefix, *map(str, command)], cwd=cwd or self.project,
                                              env=self.env, **options))
        return self._started[-1]

    def jail(self, *flags, cwd=None) -> Jail:
        return Jail(self, flags, cwd)

    def terminal(self, *command, **size) -> Terminal:
        return Terminal(self, command, **size)

    # The end

    def stop_detached_server(self):
        """Stops a server that `run` started, if there is one."""
        log = self.home / "serve.log"
        if not log.exists() or self.server:
            return
        pid = json.loads(self.cli("status", "--json", status=None).stdout).get("pid")
        if pid:
            process = os.pidfd_open(pid)
            signal.pidfd_send_signal(process, signal.SIGTERM)
            assert select.select([process], [], [], PATIENCE)[0], "the server did not stop"
            os.close(process)
        self.outputs.append(log.read_text())

    def wait_for_watchers(self):
        """After `run` is killed, its watcher still writes in these folders for a moment."""
        def is_watcher(process):
            with contextlib.suppress(OSError):
                return (process / "cmdline").read_bytes().startswith(f"{self.program}\0run\0".encode())

        wait_for(lambda: not any(map(is_watcher, Path("/proc").glob("[0-9]*"))), "the watchers to end")

    def shut_down(self):
        for process in self._started:
            with process:
                process.kill()
        self.wait_for_watchers()
        self.stop_detached_server()
        hygiene.finish(self)
