"""`parent`: every connection to an origin goes through a corporate proxy, after keygate's own checks."""

import contextlib
from urllib.parse import quote

import pytest

from harness import API, OPEN, basic, head
from harness.hygiene import assert_absent
from harness.parent import Parent
from harness.ports import closed_port
from harness.tcp import Listener, leftovers, passes, read_to_end

PASSWORD = "made-up:pass/word@0123456789"
SITE = "[rule site]\nhost = site.test\n"
LOOPBACK = "network = 127.0.0.0/8"
SSH = "[rule ssh]\nhost = ssh.test:22\naction = tunnel"


@pytest.fixture
def parent(gate, origin):
    """The gate's parent, which can reach `origin` at its address."""
    with contextlib.closing(Parent()) as started:
        started.route(origin.address, origin)
        gate.settings["parent"] = started.url
        yield started


def assert_password_is_hidden(gate):
    gate.stop()
    assert_absent([PASSWORD], gate.audit.path.read_bytes(), "the log")
    assert_absent([PASSWORD], "".join(gate.outputs).encode(), "the output")


def give_login_in_file(gate, password=PASSWORD):
    (gate.home / "login").write_text(f"corp:{password}\r\n")
    gate.settings["parent_login"] = "file:login"


def give_login_in_variable(gate):
    gate.env["CORP_LOGIN"] = f"corp:{PASSWORD}"
    gate.settings["parent_login"] = "env:CORP_LOGIN"


def give_login_in_url(gate):
    gate.settings["parent"] = gate.settings["parent"].replace("//", f"//corp:{quote(PASSWORD, safe='')}@")


def test_the_parent_is_given_the_address_and_nothing_of_the_request(gate, origin, parent):
    agent = gate.launch()
    tunnel = agent.tunnel()
    assert [tunnel.get("/", agent.auth()).status for _ in range(2)] == [200, 200]
    assert origin.last.sni == "api.test"
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"
    [connect] = parent.requests
    assert (connect.method, connect.target) == ("CONNECT", origin.address)
    assert connect.headers.items == [("Host", origin.address)]


def test_only_checked_addresses_are_asked_for_and_each_in_turn(gate, origin, parent, resolver):
    resolver.add("site.test", "127.0.0.2", "127.0.0.9", "127.0.0.3")
    agent = gate.launch(SITE + "network = 127.0.0.2/31")
    assert agent.get("https://site.test/").refusal == (502, "upstream_unreachable")
    assert sorted(parent.targets) == ["127.0.0.2:443", "127.0.0.3:443"]
    second = parent.targets[1]
    parent.route(second, origin)
    assert agent.get("https://site.test/").status == 200
    assert parent.targets[2:] == parent.targets[:2]
    assert gate.audit.response_to(host="site.test")["address"].startswith(second.removesuffix(":443"))


def test_with_parent_resolves_it_is_given_the_name_and_dns_is_not_asked(gate, origin, parent, resolver):
    parent.route("site.test:443", origin)
    agent = gate.launch(SITE + API, parent_resolves="yes")
    assert agent.get("https://site.test/").status == 200
    assert "address" not in gate.audit.response_to(host="site.test")
    assert agent.call().status == 200
    assert parent.targets == ["site.test:443", origin.address], "a pin still counts"
    assert resolver.queries == []


def test_with_parent_resolves_a_private_literal_is_still_refused(gate, origin, parent):
    agent = gate.launch(f"[rule any]\nhost = *:{origin.port}", parent_resolves="yes")
    assert agent.get(f"https://{origin.address}/").refusal == (403, "private_address")
    assert parent.connections == 0


def test_with_parent_resolves_names_do_not_share_a_connection(gate, origins, parent):
    sites = {"a.test": origins(), "b.test": origins()}
    for name, site in sites.items():
        parent.route(f"{name}:80", site)
    agent = gate.launch("[rule any]\nhost = http://*.test", parent_resolves="yes", workers=1)
    for name, site in sites.items():
        assert agent.get(f"http://{name}/{name}").status == 200
        assert site.targets == [f"/{name}"]


def test_a_denied_request_never_reaches_the_parent(gate, parent, resolver):
    resolver.add("site.test", "127.0.0.1")
    resolver.add("ssh.test", "127.0.0.1")
    agent = gate.launch(API + SITE + SSH)
    assert agent.get("https://denied.test/").refusal == (403, "no_rule")
    assert agent.get("http://denied.test/").refusal == (403, "no_rule")
    assert agent.get("https://site.test/").refusal == (403, "private_address")
    assert agent.send_connect("ssh.test:22").refusal == (403, "private_address")
    gate.cli("secret", "revoke", "api")
    assert agent.call().refusal == (403, "credential_revoked")
    assert parent.connections == 0


def test_the_origin_is_still_verified(gate, origins, authority, parent):
    impostor = origins(context=authority.server_context("other.test"))
    parent.route(gate.hosts["api.test"], impostor)
    assert gate.launch().call().refusal == (502, "upstream_tls")
    assert impostor.requests == []


@pytest.mark.parametrize("give_login", [give_login_in_file, give_login_in_variable, give_login_in_url])
def test_the_login_goes_to_the_parent_and_nowhere_else(gate, origin, parent, give_login):
    parent.login = basic("corp", PASSWORD)
    give_login(gate)
    agent = gate.launch(OPEN)
    for url in ["https://api.test/", "http://api.test/"]:
        assert agent.get(url).status == 200
        assert "Proxy-Authorization" not in origin.last.headers
    assert [(each.method, each.headers["Proxy-Authorization"]) for each in parent.requests] == [
        ("CONNECT", parent.login)] * 2
    assert ("parent_login" in gate.cli("check").output) == (give_login is give_login_in_url)
    for command in ["status --json", "reload", "explain GET https://api.test/", "sandbox env agent"]:
        gate.cli(*command.split())
    assert_password_is_hidden(gate)


def test_a_refused_login_is_a_502_until_a_reload_reads_the_new_one(gate, origin, parent):
    parent.login = basic("corp", "renewed")
    give_login_in_file(gate)
    agent = gate.launch()
    response = agent.call()
    assert response.refusal == (502, "upstream_unreachable")
    assert "login" in response.json()["detail"] and "Proxy-Authenticate" not in response.headers
    assert_absent([PASSWORD], response.body, "the refusal")
    assert origin.connections == 0
    give_login_in_file(gate, "renewed")
    gate.cli("reload")
    assert agent.call().status == 200
    assert_password_is_hidden(gate)


def test_a_login_that_cannot_be_read_stops_serve_and_reload(gate, parent):
    (gate.home / "colonless").write_text("made-up-without-a-user\n")
    sources = {"file:missing": "missing", "env:UNSET": "UNSET", "file:colonless": "USER:PASSWORD"}
    agent = gate.launch()
    for source, words in sources.items():
        done = gate.reload(API, status=None, parent_login=source)
        assert done.returncode != 0 and words in done.stderr and "made-up" not in done.output
    assert agent.call().status == 200
    gate.stop()
    done = gate.cli("serve", status=None)
    assert done.returncode != 0 and "USER:PASSWORD" in done.stderr


def test_a_parent_that_fails_is_never_bypassed(gate, origin, parent):
    agent = gate.launch(OPEN)
    for answer in [b"", b"HTTP/1.1 200", b"SSH-2.0-Scripted\r\n\r\n", head("HTTP/1.1 403 Forbidden"),
                   head("HTTP/1.1 302 Found", {"Location": "http://api.test/"})]:
        parent.script = lambda request: request.send(answer)
        assert agent.get("https://api.test/").refusal == (502, "upstream_unreachable"), answer
    with closed_port() as closed:
        for url in ["http://%s:%d" % closed.getsockname(), "http://missing.test:3128"]:
            gate.reload(OPEN, parent=url)
            assert agent.get("http://api.test/").refusal == (502, "upstream_unreachable"), url
    assert origin.connections == 0


def test_a_silent_parent_times_out(gate, parent):
    parent.script = lambda request: leftovers(request.wire)
    agent = gate.launch(OPEN, connect_timeout="1s")
    assert agent.get("https://api.test/").refusal == (504, "upstream_timeout")


def test_the_parents_name_goes_through_dns_or_hosts(gate, parent, resolver):
    resolver.add("corp.test", "127.0.0.1")
    gate.hosts["pinned.test:3128"] = f"127.0.0.1:{parent.port}"
    agent = gate.launch(OPEN, parent=f"http://corp.test:{parent.port}")
    assert agent.get("https://api.test/").status == 200
    gate.reload(OPEN, parent="http://pinned.test:3128/")
    assert agent.get("http://api.test/").status == 200
    assert (parent.connections, set(resolver.queries)) == (2, {"corp.test"})


def test_after_a_reload_that_adds_a_parent_no_direct_connection_is_reused(gate, origin, parent):
    del gate.settings["parent"]
    tunnel = gate.launch(OPEN).tunnel()
    assert tunnel.get("/").status == 200
    gate.reload(OPEN, parent=parent.url)
    assert tunnel.get("/").status == 200
    assert parent.targets == [origin.address]


def test_a_tunnel_goes_through_the_parent(gate, parent):
    with contextlib.closing(Listener()) as server:
        parent.route("ssh.test:22", server)
        agent = gate.launch(SSH, parent_resolves="yes")
        near, far = agent.tunnel("ssh.test", 22, tls=False), server.accept()
        assert passes(near, far)
        far.close()
        assert read_to_end(near) == b""
    assert parent.targets == ["ssh.test:22"]


def test_a_banner_in_the_same_write_as_the_parents_answer_arrives(gate, parent):
    agent = gate.launch(SSH, parent_resolves="yes")
    for granted in [
        head("HTTP/1.0 200 Connection established"),
        head("HTTP/1.1 200 OK", {"Content-Length": 3}),
        head("HTTP/1.1 100 Continue") + head("HTTP/1.1 200 OK"),
    ]:
        parent.script = lambda request: request.send(granted + b"banner")
        response = agent.send_connect("ssh.test:22")
        assert response.status == 200, granted
        assert read_to_end(response.connection) == b"banner"


def test_a_wrong_parent_setting_is_an_error_that_quotes_no_password(gate):
    url, usual = "http://corp.test:3128", dict(gate.settings)
    resolving = {"parent": url, "parent_resolves": "yes"}
    for settings, policy, words in [
        *[({"parent": wrong}, "", "'parent' takes") for wrong in [
            "https://corp.test:3128", "socks5://corp.test:1080", f"{url}/path", "http://corp.test:0",
            "http://", f"http://corp:{PASSWORD}@corp.test:3128"]],
        ({"parent": url, "parent_login": f"corp:{PASSWORD}"}, "", "'parent_login' takes"),
        ({"parent": "http://a:b@corp.test:3128", "parent_login": "env:CORP_LOGIN"}, "", "both"),
        ({"parent_login": "env:CORP_LOGIN"}, "", "need a valid 'parent'"),
        ({"parent_resolves": "yes"}, "", "need a valid 'parent'"),
        (resolving, SITE + LOOPBACK, "rule 'site' depends on the address"),
        (resolving, "[rule no]\nhost = 127.0.0.0/8\naction = deny", "rule 'no' depends on the address"),
    ]:
        gate.settings = {**usual, **settings}
        gate.write_policy(policy)
        output = gate.cli("check", status=2).output
        assert words in output and "keygate.ini:" in output, settings
        assert_absent([PASSWORD], output.encode(), output)
    gate.settings = usual
