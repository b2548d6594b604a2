"""In the server's memory, a key rests only in pages that cannot be swapped. Every other copy is wiped."""

import json
import os
import shutil
import subprocess

import pytest

from harness import API, api_with, bearer, wait_for
from harness.h2_origin import H2Origin
from harness.origin import Origin
from harness.rules import rule
from harness.server import Server

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs the right to read the server's memory")
either_protocol = pytest.mark.parametrize("kind", [Origin, H2Origin], ids=["HTTP/1.1", "HTTP/2"])


@pytest.fixture(scope="module")
def no_free(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = tmp_path_factory.mktemp("no-free") / "no-free.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"], text=True, check=True,
                   input="void free(void *memory) {}")
    return library


@pytest.fixture(autouse=True)
def never_reuse_memory(release_gate, no_free):
    """Otherwise a copy that was not wiped would mostly be overwritten by chance."""
    release_gate.env["LD_PRELOAD"] = str(no_free)


def check_is_only_locked(gate, *keys):
    """Even the end of a key counts as a copy."""
    for key in keys:
        assert gate.server.holds(key, locked=True)
        wait_for(lambda: not gate.server.holds(key[-16:], locked=False), "the other copies to be wiped")


def issuer(gate, origins, kind, tokens):
    origin = origins(kind)
    gate.hosts["api.test"] = origin.address
    origin.on("/token", lambda request: request.reply(json.dumps(tokens)))
    return origin


def serve_with_limit(gate, limit):
    """As for an ordinary user, to whom the limit applies."""
    if not (shutil.which("setpriv") and shutil.which("prlimit")):
        pytest.skip("needs util-linux")
    limited = ["setpriv", "--bounding-set=-ipc_lock", "prlimit", f"--memlock={limit}"]
    gate.server = Server([*limited, *gate.command("serve")], gate.env, gate.folder)
    gate.server.wait_until_ready()


@either_protocol
def test_a_stored_key(release_gate, origins, kind):
    gate, origin = release_gate, origins(kind)
    gate.hosts["api.test"] = origin.address
    gate.write_policy(API)
    gate.serve()
    # HPACK would not make these characters shorter, so it sends them as they are.
    key = gate.add_secret(key="".join("!?()"[byte % 4] for byte in os.urandom(200)))
    assert gate.sandbox().call().status == 200 and origin.last.holds(key)
    check_is_only_locked(gate, key)


@either_protocol
def test_minted_tokens(release_gate, origins, kind):
    gate = release_gate
    tokens, secret = {"access_token": gate.new_key(), "refresh_token": gate.new_key()}, gate.new_key()
    origin = issuer(gate, origins, kind, {**tokens, "token_type": "Bearer"})
    gate.write_policy(api_with("type = oauth2\nclient_id = a\nclient_auth = body\n"
                               "token_url = https://api.test/token"))
    gate.serve()
    gate.cli("secret", "add", "api", stdin=json.dumps({"client_secret": secret, "refresh_token": "made-up"}))
    assert gate.sandbox().call().status == 200 and origin.last.holds(tokens["access_token"])
    check_is_only_locked(gate, secret, *tokens.values())


@either_protocol
def test_a_captured_token(release_gate, origins, kind):
    gate, token = release_gate, release_gate.new_key()
    origin = issuer(gate, origins, kind, {"access_token": token})
    agent = gate.launch(rule("login", "path = /token", "capture = /access_token") + rule("rest"))
    placeholder = agent.post("https://api.test/token").json()["access_token"]
    check_is_only_locked(gate, token)
    assert agent.get("https://api.test/", bearer(placeholder)).status == 200 and origin.last.holds(token)
    check_is_only_locked(gate, token)


def test_a_key_from_a_command(release_gate, origin):
    gate, key = release_gate, release_gate.new_key()
    (gate.folder / "key").write_text(json.dumps({"key": key}))
    gate.write_policy(api_with("source = command:cat ../key\nfield = /key"))
    gate.serve()
    assert gate.sandbox().call().status == 200 and origin.last.holds(key)
    check_is_only_locked(gate, key)


def test_a_hundred_keys_fit_in_64_kib(release_gate, origin):
    gate = release_gate
    gate.write_policy(API)
    serve_with_limit(gate, 64 * 1024)
    keys = [gate.add_secret(key=gate.new_key().ljust(164, "x"))]
    agent = gate.sandbox()
    for _ in range(99):
        keys.append(gate.new_key().rjust(164, "x"))
        gate.cli("secret", "rotate", "api", stdin=keys[-1])
    assert agent.call().status == 200 and "swap" not in gate.server.stderr
    check_is_only_locked(gate, keys[1], keys[-1])


def test_with_nothing_to_lock_it_serves_and_warns_once(release_gate, origin):
    gate = release_gate
    gate.write_policy(API)
    serve_with_limit(gate, 0)
    key = gate.add_secret(key=gate.new_key().ljust(5000, "x"))
    assert gate.sandbox().call().status == 200 and origin.last.holds(key)
    assert gate.server.stderr.count("could be written to swap") == 1
