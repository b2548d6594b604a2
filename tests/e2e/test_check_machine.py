"""`check` finds what would stop the server, and asks for no secret where there is no server."""

import pytest

from harness import API, Authority, api_with

SECRETS = ["ca_key", "listen_key", "admin_key", "parent_login", "notify", "notify_key", "master_key"]


@pytest.fixture
def complete(gate, authority):
    """Settings that name every kind of file, with all the secrets in the folder `secrets`."""
    signer, pair = Authority(gate.folder, "Company"), authority.mint(["127.0.0.1"], 90)
    secrets = gate.folder / "secrets"
    secrets.mkdir()
    master_key = (gate.home / "master.key").read_text()
    contents = [signer.key_file.read_text(), pair.read_text(), pair.read_text(), "user:made-up",
                "https://hooks.test/", master_key, master_key]
    for name, content in zip(SECRETS, contents):
        (secrets / name).write_text(content)
    for name in ["listen_cert", "admin_cert"]:
        (gate.folder / name).write_text("-----BEGIN CERT" + pair.read_text().partition("-----BEGIN CERT")[2])
    settings = {name: f"file:{secrets / name}" if name in ["parent_login", "notify", "master_key"]
                else secrets / name for name in SECRETS}
    gate.write_policy(API, ca_cert=signer.chain_file, listen_cert=gate.folder / "listen_cert",
                      admin_cert=gate.folder / "admin_cert", admin_listen="127.0.0.1:0",
                      parent="http://parent.test:3128", **settings)
    yield secrets
    gate.settings.pop("master_key")


def messages(gate, *flags, status=2, kind="errors"):
    return [each["message"] for each in gate.json("check", *flags, status=status)[kind]]


def test_on_the_server_each_missing_or_damaged_file_is_an_error(gate, complete):
    assert gate.json("check", "--strict") == {"valid": True, "errors": [], "warnings": []}
    for name in SECRETS:
        (complete / name).write_text("damaged")
    assert len(messages(gate)) == len(messages(gate, "--no-secrets")) == len(SECRETS)
    for name in SECRETS:
        (complete / name).unlink()
    (gate.folder / "admin_cert").unlink()
    assert sorted(message.split()[2] for message in messages(gate)) == sorted(SECRETS + ["admin_cert"])


def test_elsewhere_it_needs_no_secret_and_says_what_it_passed_over(gate, complete):
    for name in SECRETS:
        (complete / name).unlink()
    in_ci = ["--home", gate.folder / "none", "--config", gate.policy_file]
    for flags in [in_ci, ["--no-secrets"]]:
        assert gate.json("check", "--strict", *flags)["unchecked"] == SECRETS
    assert "Not checked here: ca_key" in gate.cli("check", *in_ci).stdout
    assert not (gate.folder / "none").exists()

    gate.write_policy(API, admin_cert="../mistyped.pem", listen_cert=gate.folder / "only/on/the/server.pem")
    [error] = messages(gate, *in_ci)
    assert "admin_cert" in error


def test_it_finds_what_else_would_stop_the_server(gate):
    (gate.home / "fetch").touch(mode=0o700)
    (gate.home / "ca.key").rename(gate.folder / "ca.key")
    gate.write_policy(api_with(credential="source = command:./fetch"), listen="127.0.0.1:8080, 0.0.0.0:8080",
                      admin_listen="127.0.0.1:8080", notify="env:UNSET", audit=gate.folder / "none/log")
    report = gate.json("check", status=2)
    (gate.folder / "ca.key").rename(gate.home / "ca.key")
    errors, warnings = (" ".join(each["message"] for each in report[kind]) for kind in ["errors", "warnings"])
    assert "ca.key" in errors and "could replace" in errors and errors.count("cannot listen on both") == 3
    assert "UNSET" in warnings and "every request would be refused" in warnings
    assert not (gate.home / "notify.key").exists()


def test_it_warns_of_certificates_that_end_soon(gate, authority):
    root = Authority(gate.folder, "Root", days_left=2)
    signer, pair = Authority(gate.folder, "Signer", root), authority.mint(["127.0.0.1"], -1)
    gate.write_policy(API, ca_cert=signer.chain_file, ca_key=signer.key_file, listen_cert=pair,
                      listen_key=pair)
    ca, listener = messages(gate, "--strict", status=1, kind="warnings")
    assert ca.startswith("the CA expires in") and listener.startswith("listen_cert expired at")
