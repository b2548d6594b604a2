"""Runs a test again in namespaces of its own, where it may mount, and own addresses outside 127.0.0.0/8."""

import contextlib
import os
import subprocess
import sys

import pytest

MARK = "KEYGATE_TEST_NAMESPACE"
SET_UP = 'ip link set lo up; ip address add 10.77.0.1/24 dev lo; exec "$@"'
ENTER = ["unshare", "-rnm", "sh", "-ec", SET_UP, "sh"]

# Inside, the test is root. What refuses to be root, or must have no privileges, is started with this.
AS_ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"]


def inside():
    return MARK in os.environ


def rerun(item):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env.update({MARK: "1", "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})
    try:
        subprocess.run(ENTER + ["true"], env=env, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs `unshare -rnm` and `ip`: unprivileged namespaces are not available")
    scratch = item.funcargs["tmp_path"] / "n"
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={scratch}", f"{item.path}::{item.name}"]
    command += [flag for flag in ["--agents", "--thorough"] if item.config.getoption(flag)]
    done = subprocess.run(ENTER + command, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        pytest.fail(done.stdout + done.stderr, pytrace=False)


@contextlib.contextmanager
def second_network(near, far):
    """Another network namespace, with the address `far`, on a cable to this one's `near`.

    Gives the words that start a command there.
    """
    assert inside()
    holding = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        here = (f"link add name near type veth peer name far netns {holder.pid}\n"
                f"address add {near}/24 dev near\nlink set near up\n")
        there = f"address add {far}/24 dev far\nlink set far up\nlink set lo up\n"
        subprocess.run(["ip", "-batch", "-"], input=here, text=True, check=True)
        subprocess.run([*enter, "ip", "-batch", "-"], input=there, text=True, check=True)
        yield enter


def resolve(addresses, folder):
    """Makes these the only names in this namespace's /etc/hosts."""
    assert inside()
    lines = [f"{address} {name}\n" for name, address in {"localhost": "127.0.0.1", **addresses}.items()]
    (folder / "hosts").write_text("".join(lines))
    subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
