"""`--server`: the commands of an operator who has a token, and no keygate home."""

import contextlib
import copy
import json

import pytest

from harness import API, Authority, api_with
from harness.admin import ANY_PORT, admin_address, new_token
from harness.oauth import CREDENTIAL, Login, Provider, browse
from harness.ports import closed_port
from harness.tcp import Listener, meanwhile

LOCAL_ONLY = ["init", "serve", "stop", "check", "test", "log", "log verify", "learn",
              "diff new.ini", "report", "console", "token create more", "presets", "generate man"]


def operator(gate, policy=API, scheme="http", **settings):
    """Serves, and gives the gate as it is used from another machine."""
    gate.write_policy(policy, admin_listen=ANY_PORT, **settings)
    gate.serve()
    far = copy.copy(gate)
    far.folder = gate.folder / "elsewhere"
    far.folder.mkdir()
    far.port = admin_address(gate)[1]
    far.env = {name: value for name, value in gate.env.items() if "HOME" not in name}
    far.env.update(KEYGATE_SERVER=f"{scheme}://127.0.0.1:{far.port}", KEYGATE_TOKEN=new_token(gate))
    return far


def operator_with_tls(gate, authority, name="127.0.0.1", days_left=30):
    pair = authority.mint([name], days_left)
    return operator(gate, scheme="https", admin_cert=pair, admin_key=pair)


def test_a_key_and_a_sandbox_from_start_to_end(gate, origin, authority):
    far = operator_with_tls(gate, authority)
    with contextlib.closing(Listener()) as proxy:
        far.env.update(dict.fromkeys(["https_proxy", "HTTPS_PROXY", "ALL_PROXY"], f"http://{proxy.address}"),
                       KEYGATE_SERVER_CA=str(authority.root_file))
        key, agent = far.add_secret(), far.sandbox()
        assert not proxy.has_caller
    assert agent.call().status == 200 and origin.last.headers["Authorization"] == f"Bearer {key}"
    for command in ["status", "reload", "secret list", "sandbox list", "pending", "grant list", "token list",
                    "pause agent", "resume agent", "secret revoke api"]:
        far.cli(*command.split())
    assert agent.call().refusal == (403, "credential_revoked")
    assert gate.audit.last(action="secret.revoke")["actor"] == "token:ops"
    assert list(far.folder.iterdir()) == []


def test_flags_stand_for_the_variables(gate):
    far = operator(gate)
    (far.folder / "token").write_text(far.env["KEYGATE_TOKEN"] + "\n")
    far.env.update(KEYGATE_TOKEN="stale", KEYGATE_SERVER="nonsense")
    flags = ["--server", f"http://localhost:{far.port}/", "--token-file", "token"]
    assert far.json(*flags, "status")["pid"] == gate.server.pid


def test_a_saved_environment_has_the_servers_bundle(gate):
    far = operator(gate)
    far.cli("sandbox", "create", "agent", "--save", far.folder / "saved")
    assert (far.folder / "saved/bundle.pem").read_bytes() == (gate.home / "public/bundle.pem").read_bytes()


def test_a_login_to_a_provider_starts_no_server_here(gate, origin):
    provider = Provider(gate, origin)
    far = operator(gate, api_with(CREDENTIAL + "auth_url = https://auth.test/authorize\n"))
    login = Login(far, provider.client.secret)
    browse(provider.consent(login.url))
    assert "Logged in" in login.finish() and "started a server" not in login.prompt
    assert gate.sandbox().call().status == 200


@pytest.mark.parametrize("name, days_left, trusted, said", [
    ("127.0.0.1", 30, False, "give its CA with --server-ca"),
    ("other.test", 30, True, "mismatch"),
    ("127.0.0.1", -1, True, "expired")])
def test_a_bad_certificate_gets_no_token(gate, authority, name, days_left, trusted, said):
    far = operator_with_tls(gate, authority, name, days_left)
    roots = authority if trusted else Authority(gate.folder, "Another root")
    assert said in far.cli("status", "--server-ca", roots.root_file, status=1).stderr
    assert gate.listed("token", "ops")["last_use"] is None


def test_each_wrong_url_is_explained(gate):
    far = operator(gate)
    here = f"127.0.0.1:{far.port}"
    for url, status, said in [
        (here, 2, "must be https://"), ("", 2, "must be https://"),
        (f"http://{here}/v1", 2, "no login or path"), (f"http://me:hidden@{here}", 2, "no login or path"),
        (f"http://0.0.0.0:{far.port}", 2, "only for loopback"),
        (f"https://{here}", 1, "there is no TLS with"),
        (f"http://127.0.0.1:{gate.address[1]}", 1, "is that the port of admin_listen?"),
    ]:
        done = far.cli("status", "--server", url, status=status)
        assert said in done.stderr and "hidden" not in done.stderr
    with closed_port() as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot connect to" in far.cli("status", "--server", url, status=1).stderr


def test_each_wrong_token_is_explained(gate):
    far = operator(gate)
    token = far.env["KEYGATE_TOKEN"]
    for flag in ["--token", "--token-file"]:
        assert token not in far.cli("status", flag, token, status=2).output
    gate.cli("token", "revoke", "ops")
    assert "wrong, expired or revoked" in far.cli("status", status=1).stderr
    for far.env["KEYGATE_TOKEN"], said in [("", "needs an admin token"), ("two words", "one word")]:
        assert said in far.cli("status", status=2).stderr


@pytest.mark.parametrize("answer, said", [
    ('403 Forbidden\r\nTransfer-Encoding: chunked\r\n\r\n13\r\n{"error":"no role"}\r\n0\r\n\r\n',
     "does not allow this: no role"),
    ("302 Found\r\nLocation: /elsewhere\r\n\r\n", "answered 302"),
    ("200 OK\r\nContent-Length: 9\r\n\r\n{}", "may not have taken effect")])
def test_what_a_reverse_proxy_may_answer(gate, answer, said):
    gate.env["KEYGATE_TOKEN"] = "made-up"
    with contextlib.closing(Listener()) as server:
        with meanwhile(lambda: gate.cli("status", "--server", f"http://{server.address}", status=1)) as done:
            wire = server.accept()
            wire.read_line()
            wire.read_fields()
            wire.send(f"HTTP/1.1 {answer}".encode())
            wire.close()
    assert said in done.result().stderr


def test_a_local_command_never_passes_for_a_remote_one(gate):
    far = operator(gate)
    for command in LOCAL_ONLY:
        done = gate.cli("--server", far.env["KEYGATE_SERVER"], *command.split(), status=2)
        assert "takes no --server" in done.stderr
    far.env["KEYGATE_HOME"] = str(gate.home)
    assert "KEYGATE_SERVER is set" in far.cli("stop", status=2).stderr
    assert "do not go with" in far.cli("status", "--config", gate.policy_file, status=2).stderr
    assert "goes with --server" in gate.cli("status", "--token-file", "token", status=2).stderr
    far.cli("presets")
    far.cli("check", "--config", gate.policy_file)
    far.cli("pause", "--all", "--home", gate.home)
    assert gate.audit.last(event="admin")["actor"] != "token:ops"


def test_help_offers_the_flag_only_where_it_works(gate):
    assert "--server URL" in gate.cli("approve", "--help").stdout
    assert "--server" not in gate.cli("stop", "--help").stdout


def test_a_jail_never_has_the_variables(laptop):
    laptop.open()
    laptop.env.update(KEYGATE_TOKEN=laptop.new_key(), KEYGATE_SERVER_CA="roots.pem")
    with laptop.jail() as jail:
        assert "KEYGATE_TOKEN" not in json.dumps(jail.variables())
        assert "KEYGATE_SERVER_CA" not in jail.variables()
    assert "never given it" in laptop.run("--env", "KEYGATE_TOKEN", "--", "true", status=1).stderr
