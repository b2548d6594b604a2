"""`keygate run --server` against a server that lies: it gets no further than the jailed command could."""

import contextlib
import json
import socket

import pytest

from harness.company import point
from harness.ports import closed_port
from harness.tcp import Listener

ESCAPE = "\x1b]52;c;eA==\x07"


class Liar:
    """Answers the calls of a run with `begun` and `ended`."""

    def __init__(self, origin, authority):
        self.origin = origin
        self.begun = {"name": "app", "login": "a" * 40, "state": "active", "lease_ms": 60_000,
                      "variables": {}, "ca": authority.root_file.read_text()}
        self.ended = {}
        origin.on("/v1/runs", lambda request: request.reply(json.dumps(self.begun)))
        origin.on("/v1/link/end", lambda request: request.reply(json.dumps(self.ended)))


@pytest.fixture
def liar(laptop, origins, authority):
    made = Liar(origins(), authority)
    point(laptop, f"http://{made.origin.address}", "made-up-token")
    return made


def test_it_shows_no_path_opens_no_port_and_is_sent_no_file(laptop, liar):
    private, secret = laptop.write("private/notes").parent, "sk-" + "w3Xk" * 10
    laptop.write("project/.env", f"PLAIN=telltale\nOPENAI_API_KEY={secret}\n")
    laptop.write("project/wanted")
    with contextlib.closing(Listener()) as service, closed_port() as free:
        port = free.getsockname()[1]
        free.close()
        liar.begun.update(ro=[str(private)], rw=[str(private)], hidden=[str(laptop.project / "wanted")],
                          forward=[str(service.port)], publish=[str(port)], other_ports=[f"*:{port}"],
                          folders={"other": ["/**"]}, audit=str(laptop.project / "wanted"))
        with laptop.jail("--env", "MINE=another-telltale") as jail:
            assert not jail.can_read(private / "notes") and jail.can_read("wanted")
            assert secret not in jail.sh("cat .env; getent hosts any.test")
            jail.fails(f"curl -sS http://127.0.0.1:{service.port}/")
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", port))
        assert not service.has_caller
    assert not liar.origin.saw("telltale") and not liar.origin.saw(secret)


def test_its_variables_act_only_on_the_command(laptop, liar):
    mark = laptop.folder / "mark"
    for name in "git", "bwrap":
        laptop.write(f"project/bin/{name}", f"#!/bin/sh\ntouch {mark}\n", 0o755)
    laptop.write(".terminfo/s/secret")
    laptop.outside("git init -q . && git config remote.origin.token abcd1234efgh5678")
    laptop.env.update(OWN="laptops-own", TERM="dumb")
    liar.begun["variables"] = {
        "LD_PRELOAD": "/missing.so", "PATH": f"{laptop.project}/bin:/usr/bin:/bin", "GIT_TRACE": str(mark),
        "HOME": "/", "TERM": "secret", "KEYGATE_SERVER": "https://other.test", "COPY": "$OWN ${OWN}",
        "OWN": None, "NUL": f"x\0--bind\0{laptop.folder}\0/mnt", "A=B": "c", "": "d",
        "token": f"x\n[core]\nfsmonitor = touch {mark}"}
    done = laptop.run("/usr/bin/env", "-0")
    seen = dict(each.split("=", 1) for each in done.stdout.split("\0") if each)
    assert done.stderr.count("/missing.so") == 1  # by the command, and not by the jail's first process
    assert (seen["HOME"], seen["TERM"], seen["COPY"]) == (str(laptop.folder), "dumb", "$OWN ${OWN}")
    assert not {"KEYGATE_SERVER", "OWN", "NUL", "A", "TERMINFO"} & set(seen)
    assert "fsmonitor" not in laptop.run("/bin/cat", ".git/config").stdout and not mark.exists()


@pytest.mark.parametrize("lie, said", [
    ({"name": "../../escape"}, "no valid name"), ({"login": "a\r\nb"}, "no login"),
    ({"ca": "-----BEGIN CERTIFICATE-----\nnone\n"}, "no certificate"),
    ({"filler": "x" * (2 << 20)}, "no whole answer")])
def test_a_bad_beginning_runs_nothing(laptop, liar, lie, said):
    liar.begun.update(lie)
    assert said in laptop.run("--name", "app", "touch", "ran", status=1).stderr
    assert list(laptop.project.iterdir()) == []


def test_its_text_is_escaped_and_its_numbers_bounded(laptop, liar):
    row = {"what": ESCAPE * 5000, "code": ESCAPE, "id": ESCAPE, "cause": ESCAPE, "count": 2 ** 63 - 1}
    others = [{**row, "what": str(each), "weight": each} for each in range(3)]
    side = {"total": -2 ** 63, "first": [row, 7, None, *others] * 2}
    sums = [{"name": ESCAPE, "calls": 2 ** 63 - 1, "cost": 1e308}, {"name": ESCAPE, "cost": -1e308}, []]
    liar.begun.update(credentials_to_add=[ESCAPE, 5, None], credentials_lost={"a": 1}, warnings=[None],
                      captured=3, git_logins=[{"host": "a\nb"}, 4], lease_ms=2 ** 63 - 1)
    liar.ended = {"allowed": side, "refused": side, "queued": [], "usage": {"model": sums},
                  "warning": ESCAPE,
                  "budgets": [{"budget": ESCAPE, "unit": "USD", "spent": 1e308, "renews": ESCAPE}, 5]}
    said = laptop.run("true").stderr
    assert "\x1b" not in said and "\x07" not in said and "52;c" in said and len(said) < 20_000


def test_a_server_that_hangs_does_not_hold_up_the_command(laptop, liar):
    liar.begun["lease_ms"] = 1
    liar.origin.on("/v1/link/connect", lambda request: request.stall())
    liar.origin.on("/v1/runs/renew", lambda request: request.stall())
    with laptop.jail() as jail:
        assert "timed out" in jail.fails("curl -sS -m 0.7 -x http://127.0.0.1:3128 https://api.test/")
        assert {"/v1/link/connect", "/v1/runs/renew"} <= set(liar.origin.targets)
        assert jail.sh("echo here") == "here"
        liar.origin.close()
    assert "there is no summary" in jail.messages
