"""Node and the libraries that tools/install-test-clients leaves in build/clients."""

import os
import subprocess
from pathlib import Path

import pytest

CLIENTS = Path(__file__).resolve().parents[3] / "build/clients"


def require_node():
    if not (CLIENTS / "installed.json").exists():
        pytest.skip("no Node that obeys NODE_USE_ENV_PROXY: run tools/install-test-clients")


def copy_node(folder):
    """For a user who may not enter the checkout. Returns the folder to put on PATH."""
    require_node()
    if not (CLIENTS / "node").exists():
        return (CLIENTS / "bin/node").resolve().parent
    subprocess.run(["cp", "--archive", "--reflink=auto", CLIENTS / "node", folder / ".node"], check=True)
    return folder / ".node/bin"


def use_node(monkeypatch, folder):
    """Lets scripts in and below `folder` import the libraries, or skips the test."""
    require_node()
    monkeypatch.setenv("PATH", str(CLIENTS / "bin"), prepend=os.pathsep)
    (folder / "node_modules").symlink_to(CLIENTS / "node_modules")


def run_script(agent, script):
    return agent.run("node", "--input-type=module", "--eval", script).stdout
