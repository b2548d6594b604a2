"""Stands in for a kubelet: runs a pod's containers with bubblewrap, as their manifest describes them.

Each has a read-only root with the system's programs, its own processes, and the pod's volumes, variables,
user and hostAliases. They share the test's network, so a NetworkPolicy has no effect.
"""

import os
import re
import subprocess
from pathlib import Path

import yaml

from .gate import INHERITED
from .manual import CHECKOUT
from .server import Server
from .waiting import PATIENCE

MANIFESTS = CHECKOUT / "conf/deploy/kubernetes"
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/alternatives", "/etc/ld.so.cache",
          "/etc/nsswitch.conf"]


def manifest(name, kind):
    [found] = [each for each in yaml.safe_load_all((MANIFESTS / name).read_text()) if each["kind"] == kind]
    return found


def containers(spec):
    return {each["name"]: each for each in spec.get("initContainers", []) + spec["containers"]}


def project(folder, files, mode):
    """Lays out a Secret or ConfigMap as a kubelet does: each name is a link through `..data`."""
    (folder / "..2030_01_01").mkdir()
    (folder / "..data").symlink_to("..2030_01_01")
    for name, text in files.items():
        (folder / "..data" / name).write_text(text)
        (folder / "..data" / name).chmod(mode)
        (folder / name).symlink_to(f"..data/{name}")


class Pod:
    """`files` gives the files of each volume that has any. `localise` puts the test's addresses into text."""

    def __init__(self, program, folder, name, spec, files, localise):
        self.program, self.folder, self.name, self.spec = program, folder, name, spec
        self.localise, self.started = localise, []
        for volume in spec["volumes"]:
            (folder / volume["name"]).mkdir(parents=True)
            (folder / volume["name"]).chmod(0o777)
            if volume["name"] in files:
                project(folder / volume["name"],
                        {file: localise(text) for file, text in files[volume["name"]].items()},
                        volume.get("secret", {}).get("defaultMode", 0o644))
        aliases = "".join(f"{each['ip']} {' '.join(each['hostnames'])}\n"
                          for each in spec.get("hostAliases", []))
        (folder / "hosts").write_text(localise(f"127.0.0.1 localhost\n{aliases}"))

    def command(self, name, arguments=None):
        container = containers(self.spec)[name]
        fields = {"metadata.name": self.name}
        env = {each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
               for each in container.get("env", [])}
        image = {"PATH": "/opt:/usr/bin", "KEYGATE_HOME": "/var/lib/keygate"}
        own = [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word) for word in container["args"]]
        words = [*container.get("command", ["keygate"]), *(arguments or map(self.localise, own))]
        options = ["--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL",
                   "--uid", self.spec["securityContext"]["runAsUser"], "--proc", "/proc", "--dev", "/dev",
                   "--ro-bind", self.program, "/opt/keygate", "--ro-bind", self.folder / "hosts",
                   "/etc/hosts"]
        for path in SYSTEM:
            options += ["--ro-bind-try", path, path]
        for mount in container["volumeMounts"]:
            options += ["--ro-bind" if mount.get("readOnly") else "--bind", self.folder / mount["name"],
                        mount["mountPath"]]
        for variable, value in {**image, **env}.items():
            options += ["--setenv", variable, self.localise(value)]
        options += ["--remount-ro", "/", "--chdir", container.get("workingDir", "/")]
        return [*map(str, ["bwrap", *options, *words])]

    @property
    def env(self):
        return {name: os.environ[name] for name in INHERITED if name in os.environ}

    def run(self, name, *arguments, stdin="", status=0):
        """Runs a container to its end, with other `args` if any are given."""
        done = subprocess.run(self.command(name, arguments), env=self.env, input=stdin, capture_output=True,
                              text=True, timeout=2 * PATIENCE)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def start(self, name):
        self.started.append(Server(self.command(name), self.env, self.folder))
        return self.started[-1]

    def stop(self, container):
        """Sends SIGTERM to the container's first process, and returns its exit status."""
        first = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text()
        subprocess.run(["kill", *first.split()], check=True)
        return container.wait()

    def close(self):
        for container in self.started:
            container.process.kill()
            container.process.wait()
