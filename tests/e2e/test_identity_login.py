"""`keygate login`, from a machine with no keygate of its own."""

import json
import subprocess
import time
from urllib.error import HTTPError

import pytest

from harness import API
from harness.admin import ANY_PORT, Admin
from harness.gate import Gate
from harness.oauth import CLIENT_ID
from harness.oidc import PEOPLE, person

ANN = person("ann", "eng")


class Desk(Gate):
    """A person's machine."""

    def __init__(self, gate, provider):
        super().__init__(gate.program, gate.folder / "desk")
        self.folder.mkdir()
        del self.env["KEYGATE_HOME"]
        self.provider, self.outputs, self.url = provider, gate.outputs, f"http://{Admin(gate).host}"

    def log_in(self, claims, *flags, status=0, url=None):
        command = self.command("login", "--server", url or self.url, "--server-ca",
                               self.provider.authority.root_file, *flags)
        self.outputs.append(self.provider.log_in(command, claims, status, env=self.env))
        return self.outputs[-1]

    def saved(self):
        return list(self.folder.glob(".local/state/keygate/logins/*.json"))

    def age(self):
        """As if the token's time had run out."""
        [file] = self.saved()
        file.write_text(json.dumps({**json.loads(file.read_text()), "renew_at": 1, "expires": 1}))


@pytest.fixture
def desk(gate, provider):
    gate.write_policy(API + provider.section() + PEOPLE, admin_listen=ANY_PORT)
    gate.serve()
    return Desk(gate, provider)


def test_a_login_is_saved_used_refreshed_and_ended(gate, provider, desk):
    said = desk.log_in(ANN)
    [file] = desk.saved()
    assert "Owner:    ann" in said and file.stat().st_mode & 0o777 == 0o600
    assert json.loads(file.read_text())["id_token"] not in said
    desk.cli("sandbox", "create", "job")
    assert gate.listed("sandbox", "job.ann")["owner"] == "ann"
    for command in "log", "stop":
        assert "run it on the server" in desk.cli(command, status=1).stderr

    desk.age()
    together = [subprocess.Popen(desk.command("whoami"), env=desk.env) for _ in range(3)]
    assert [each.wait() for each in together] == [0] * 3 and len(provider.tokens) == 2
    elsewhere = desk.url.replace("127.0.0.1", "localhost")
    assert "keygate login" in desk.cli("whoami", "--server", elsewhere, status=2).stderr

    desk.age()
    provider.is_down = True
    assert "cannot be refreshed" in desk.cli("whoami", status=1).stderr
    provider.is_down = False
    desk.cli("logout")
    assert provider.tokens[-1].is_revoked and not desk.saved()
    assert "keygate init" in desk.cli("whoami", status=1).stderr


def test_a_machine_with_its_own_store_keeps_meaning_that(desk):
    desk.log_in(person("lea", "eng", "leads"), "--role", "developer")
    desk.cli("init")
    assert desk.json("whoami")["role"] == "admin"
    assert desk.json("whoami", "--server", desk.url)["role"] == "developer"


def test_an_approver_logs_in_with_a_code(gate, desk):
    lead = person("lea", "leads")
    assert "needs --client-id" in desk.log_in(lead, "--device", status=1)
    assert "another client" in desk.log_in(lead, "--device", "--client-id", "wiki", status=1)
    desk.log_in(lead, "--device", "--client-id", CLIENT_ID)
    assert desk.json("whoami")["role"] == "approver"
    desk.cli("pending")
    assert Admin(gate, desk.cli("whoami", "--print-token").stdout.strip()).get("/v1/pending").status == 200


@pytest.mark.parametrize("keeps_auth_time", [True, False])
def test_a_revoked_laptop_does_not_come_back_by_refreshing(gate, provider, desk, keeps_auth_time):
    provider.keeps_auth_time = keeps_auth_time
    if not keeps_auth_time:
        gate.reload(API + provider.section() + "trust_iat = yes\n" + PEOPLE)
    desk.log_in(ANN)
    gate.cli("revoke", "--owner", "ann")
    provider.overrides = {"iat": int(time.time()) + 10}
    desk.age()
    assert "revoked after this login" in desk.cli("whoami", status=1).stderr and len(provider.tokens) == 2
    provider.overrides["auth_time"] = provider.overrides["iat"]
    desk.log_in(ANN)
    desk.cli("whoami")


def test_a_token_that_is_not_this_logins_never_reaches_the_server(gate, provider, desk):
    for overrides, said in [({"aud": [CLIENT_ID, "wiki"]}, "not for this client alone"),
                            ({"nonce": "old"}, "not the answer"),
                            ({"iss": "https://a.test"}, "another issuer")]:
        provider.overrides = overrides
        assert said in desk.log_in(ANN, status=1)
    provider.overrides = {}
    for endpoint in "authorization_endpoint", "token_endpoint":
        provider.metadata = {endpoint: "http://127.0.0.1/"}
        assert f"no https:// {endpoint}" in desk.log_in(ANN, status=1)
    provider.metadata = {}
    with pytest.raises(HTTPError, match="400"):  # The client is registered for a server of another name.
        desk.log_in(ANN, url=desk.url.replace("127.0.0.1", "localhost"))
    assert "no [identity] fits" in desk.log_in(person("sam", "sales"), status=1)
    assert not desk.saved()
    gate.stop()
    assert len(gate.audit.lines(action="login.refuse")) == 1


def test_no_jail_sees_a_login_even_with_another_home(laptop):
    laptop.env["KEYGATE_HOME"] = str(laptop.home)
    laptop.env["XDG_STATE_HOME"] = str(laptop.project / "state")
    laptop.env["KEYGATE_TOKEN_FILE"] = str(laptop.write("project/token"))
    laptop.cli("init")
    laptop.open()
    with laptop.jail() as jail:
        later = laptop.write("project/state/keygate/logins/https_a.test_443.json")
        assert not jail.can_read(later) and jail.can_read(laptop.write("project/state/other"))
        assert jail.attempt("env | grep KEYGATE_TOKEN") == (1, "")
