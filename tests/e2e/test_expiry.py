"""Alarms before and when a key, an admin token or a certificate expires."""

import json
import ssl

import pytest

from harness import API, Authority, wait_for
from harness.admin import Admin, new_token, open_admin
from harness.clocks import Clocks
from harness.times import timestamp

DAY = 86400


@pytest.fixture
def hook(gate, origins):
    made = origins()
    gate.settings["notify"] = f"http://{made.address}/hook"
    return made


def alarms(*gates):
    """Each server is first made to look at the clock. A slow store may leave some for its next look."""
    for gate in gates:
        gate.chore("status")
    return sorted((line["code"], line.get("credential") or line.get("name"))
                  for gate in gates for line in gate.audit.lines(event="alarm") if "expires" in line)


def expect(expected, *gates):
    wait_for(lambda: len(alarms(*gates)) >= len(expected), f"the alarms {expected}")
    assert alarms(*gates) == sorted(expected)


def notified(hook, count):
    def whole():
        facts = [json.loads(request.body)["keygate"] for request in hook.requests if request.complete]
        return [each for each in facts if "expir" in each["code"]]

    wait_for(lambda: len(whole()) >= count, f"{count} notifications")
    return whole()


def test_a_key_and_a_token_are_told_of_once_before_and_once_after(gate, hook):
    clocks = Clocks(gate)
    admin = open_admin(gate)
    new_token(gate, "brief", "--ttl", "4d")
    gate.add_secret("api", "--expires", "4d")
    expires = gate.listed("secret", "api")["expires"]
    assert alarms(gate) == []

    clocks.pass_time(3 * DAY + 3600)
    before = [("secret_expiring", "api"), ("token_expiring", "brief")]
    expect(before, gate)
    assert [each["code"] for each in notified(hook, 2)] == ["secret_expiring", "token_expiring"]
    gate.crash_and_restart()
    expect(before, gate)

    gate.stop()
    clocks.pass_time(DAY)
    gate.serve()
    after = before + [("secret_expired", "api"), ("token_expired", "brief")]
    expect(after, gate)
    assert "keygate secret rotate api" in notified(hook, 4)[2]["detail"]
    assert gate.audit.last(code="secret_expired")["expires"] == expires
    gate.restart()
    expect(after, gate)

    admin, metric = Admin(gate, admin.token), "secret_next_expiry_timestamp_seconds"
    assert admin.metrics()[metric] == pytest.approx(timestamp(expires), abs=1)
    gate.rotate_secret("api", "--expires", "1d")
    assert admin.metrics()[metric] > timestamp(expires)
    clocks.pass_time(2 * DAY)
    expect(after + [("secret_expired", "api")], gate)


def test_a_clock_that_was_briefly_ahead_does_not_silence_the_real_expiry(gate):
    clocks = Clocks(gate)
    gate.serve()
    gate.add_secret("api", "--expires", "1d")
    clocks.hold_wrong_by(2 * DAY)
    clocks.hold_wrong_by(0)
    clocks.pass_time(2 * DAY)
    expect([("secret_expired", "api")] * 2, gate)


def test_many_at_once_are_all_logged_and_the_webhook_gets_a_count(gate, hook):
    clocks, names = Clocks(gate), [f"k{number}" for number in range(12)]
    admin = open_admin(gate, "".join(f"[credential {name}]\nhost = {name}.test\n" for name in names))
    for name in names:
        added = admin.post("/v1/secrets", name=name, value=gate.new_key(), expires="1h")
        assert added.status in (200, 201), added.body
    clocks.pass_time(DAY)
    expect([("secret_expired", name) for name in names], gate)
    clocks.pass_time(61)
    told = notified(hook, 11)
    assert len(told) == 11 and told[-1]["detail"].startswith("2 more alarms")


def test_a_fleet_tells_once(fleet):
    a, b = fleet.launch(keys=False)
    a.add_secret("api", "--expires", "2s")
    wait_for(lambda: ("secret_expired", "api") in alarms(a, b), "the alarm")
    b.restart()
    told = alarms(a, b)
    assert len(told) == len(set(told))


def test_an_expired_ca_is_told_of_fails_readiness_and_gets_the_blame(gate):
    clocks, signer = Clocks(gate), Authority(gate.folder, "Company", days_left=2)
    admin = open_admin(gate, ca_cert=signer.chain_file, ca_key=signer.key_file)
    expect([("certificate_expiring", "ca")], gate)
    assert admin.get("/readyz").status == 200 and "the CA expires in" in gate.cli("status").stdout

    clocks.pass_time(3 * DAY)
    expect([("certificate_expiring", "ca"), ("certificate_expired", "ca")], gate)
    unready = Admin(gate).get("/readyz")
    assert (unready.status, unready.body) == (503, b"ca\n")
    with pytest.raises(ssl.SSLError):
        gate.sandbox().get("https://api.test/")
    assert "CA has expired" in gate.audit.wait_for(code="certificate_expired", method="CONNECT")["detail"]

    renewed = Authority(gate.folder, "Company 2")
    gate.reload(API, ca_cert=renewed.chain_file, ca_key=renewed.key_file)
    assert Admin(gate).get("/readyz").status == 200 and gate.json("status")["warnings"] == []


def test_the_listeners_certificates_are_watched_too(gate, authority):
    pair = authority.mint(["127.0.0.1"], -1)
    admin = open_admin(gate, listen_cert=pair, listen_key=pair)
    assert admin.get("/readyz").body == b"listen_cert\n"
    gate.write_policy(API, admin_cert=pair, admin_key=pair)
    expect([("certificate_expired", "listen_cert")], gate)
    gate.restart()
    expect([("certificate_expired", "listen_cert"), ("certificate_expired", "admin_cert")], gate)
