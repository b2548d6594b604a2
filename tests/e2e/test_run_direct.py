"""Clients that have no proxy variables, and ports that a run shares with the host."""

import shutil
import socket

import pytest

from harness import API, PATIENCE, wait_for
from harness.jail import python
from harness.node import copy_node
from harness.rules import profile, rule

BARE = 'env -i PATH="$PATH" HOME="$HOME"'
ECHO = python("""
    import socket, sys
    server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=int(sys.argv[3]))
    open("listening", "w")
    while True:
        with server.accept()[0] as peer:
            try:
                while piece := peer.recv(65536):
                    peer.sendall(piece)
            except OSError:
                pass
""")


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        yield listener


def port_of(server):
    return server.getsockname()[1]


def accept(server):
    peer = server.accept()[0]
    peer.settimeout(PATIENCE)
    return peer


def has_ended(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_a_direct_connection_is_judged_by_its_name_and_no_query_leaves(laptop, origin, resolver):
    laptop.open()
    with laptop.jail() as jail:
        assert jail.call(flags="--noproxy '*'") == "200" and origin.last.holds(laptop.keys["api"])
        assert jail.curl("https://data.denied.test/", "--noproxy '*'") == "403 no_rule"
        address = jail.sh(python("""
            import ipaddress, socket
            [(*_, (address, _))] = socket.getaddrinfo("api.test", 443, type=1, flags=socket.AI_ADDRCONFIG)
            assert ipaddress.ip_address(address).is_global
            print(address)
        """))
        borrowed = f"--noproxy '*' --resolve other.test:443:{address}"
        assert jail.curl("https://other.test/", borrowed).endswith("host_mismatch")
    assert resolver.queries == []


def test_ssh_goes_through_its_tunnel_rule_alone(laptop, server):
    laptop.hosts["git.test:22"] = f"127.0.0.1:{port_of(server)}"
    laptop.open(API + rule("ssh", "action = tunnel", host="git.test:22")
                + profile("default", "rules = api, ssh"))
    connect = "import socket; peer = socket.create_connection(({!r}, 22)); print(peer.recv(99).decode())"
    with laptop.jail() as jail:
        assert "refused" in jail.fails(python(connect.format("other.test")))
        jail.send(python(connect.format("git.test")))
        with accept(server) as peer:
            peer.sendall(b"SSH-2.0-mock")
            assert jail.receive() == (0, "SSH-2.0-mock")


def test_python_and_node_trust_the_ca_with_no_variables(laptop):
    laptop.env["PATH"] = f"{copy_node(laptop.disk)}:{laptop.env['PATH']}"
    laptop.open()
    fetch = "fetch('https://api.test/').then(reply => reply.text()).then(console.log)"
    get = python("import urllib.request; print(urllib.request.urlopen('https://api.test/').read().decode())")
    with laptop.jail() as jail:
        assert [jail.sh(f'{BARE} node -e "{fetch}"'), jail.sh(f"{BARE} {get}")] == ["ok", "ok"]


def test_java_trusts_the_ca(laptop):
    laptop.open()
    laptop.write(
        "project/Get.java", """class Get { public static void main(String[] none) throws Exception {
        var answer = new java.net.URL("https://api.test/").openStream();
        System.out.print(new String(answer.readAllBytes())); } }"""
    )
    assert laptop.run("java", "-XX:TieredStopAtLevel=1", "Get.java", seconds=6 * PATIENCE).stdout == "ok"


def test_chromium_trusts_the_ca(laptop, origin):
    laptop.open()
    origin.on("/page", lambda request: request.reply("<p>Reached", headers={"Content-Type": "text/html"}))
    browser = [shutil.which("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    assert "<p>Reached" in laptop.run("--", *browser, "https://api.test/page", seconds=6 * PATIENCE).stdout


def test_its_own_servers_answer_at_any_address_that_they_print(laptop):
    laptop.open()
    with laptop.jail() as jail:
        jail.sh("python3 -m http.server 8000 > /dev/null 2>&1 &")
        wait_for(lambda: jail.attempt("curl -sS localhost:8000")[0] == 0, "the server to listen")
        for host in ["0.0.0.0", "127.0.0.2", "app.localhost", "$(uname -n)", "11.75.0.1"]:
            assert jail.curl(f"http://{host}:8000/") == "200", host


@pytest.mark.parametrize("restriction", [["pause", "work"], ["sandbox", "revoke", "work"]])
def test_a_forwarded_port_is_logged_and_cut(laptop, server, restriction):
    laptop.open()
    port = port_of(server)
    talk = python(f"import socket; peer = socket.create_connection(('localhost', {port}));"
                  "peer.send(b'hello'); peer.recv(1) or exit(1)")
    with laptop.jail("--name", "work", "--forward", port) as jail:
        jail.send(talk)
        with accept(server) as peer:
            assert peer.recv(9) == b"hello"
            laptop.cli(*restriction)
            assert jail.receive()[0] == 1 and has_ended(peer)
        jail.fails(talk)
    lines = laptop.audit.lines(event="request", host="host.keygate.internal", port=port)
    assert [line["decision"] for line in lines] == ["tunnel", "deny"]


@pytest.mark.parametrize("restriction", [["pause", "work"], ["sandbox", "revoke", "work"]])
def test_a_published_port_is_logged_and_cut(laptop, restriction):
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = port_of(reserved)
        laptop.open(API + profile("default", "rules = api", f"publish = {port}"))
        with laptop.jail("--name", "work") as jail:
            jail.sh(f"{ECHO} 127.0.0.1 {port} 2 > /dev/null 2>&1 &")
            wait_for((laptop.project / "listening").exists, "the server to listen")
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
                for piece in [bytes([each]) * 50000 for each in range(20)]:
                    client.sendall(piece)
                    with client.makefile("rb") as answer:
                        assert answer.read(len(piece)) == piece
                laptop.cli(*restriction)
                assert has_ended(client)
            laptop.audit.wait_for(event="request", host="jail.keygate.internal", decision="tunnel")


def test_no_other_port_of_the_host_is_reached(laptop, server, origin):
    laptop.open()
    with laptop.jail("--forward", port_of(server)) as jail:
        for name in ["host", "jail"]:
            assert jail.curl(f"http://{name}.keygate.internal:{origin.port}/",
                             "--proxytunnel") == "403 no_rule"
    assert origin.connections == 0
    own = laptop.address[1]
    for flags, status, cause in [(["--forward", own], 1, "keygate's own"), (["--publish", own], 1, "in use"),
                                 (["--forward", 3128], 2, "keygate's own"),
                                 (["--publish", "x"], 2, "not a port")]:
        assert cause in laptop.run(*flags, "true", status=status).stderr


def test_a_ceiling_holds_for_a_forwarded_port(laptop, server):
    laptop.open()
    port = port_of(server)
    laptop.run("--ceiling", "read", "--forward", port, "curl", f"localhost:{port}", status=None)
    assert laptop.audit.last(event="request", port=port)["decision"] == "deny"
