"""`type = client-certificate`: keygate presents it, on connections that carry nothing else."""

import contextlib
import json
import select
import socket
import ssl
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness import bearer, wait_for
from harness.certificates import Authority
from harness.fleet import through
from harness.h2_client import H2Client
from harness.h2_origin import H2Origin
from harness.origin import Feed, Origin, client_name
from harness.parent import Parent
from harness.tcp import wait_until_backed_up

TLS12, TLS13 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
SECONDS = 1 / 86400
either_protocol = pytest.mark.parametrize("kind", [Origin, H2Origin])


def policy(credential="", rule=""):
    return f"""
        [credential api]
        type = client-certificate
        host = api.test
        {credential}

        [rule public]
        host = api.test
        path = /public

        [rule api]
        host = api.test, other.test
        credential = api
        {rule}
    """


SECOND_CERTIFICATE = """
    [credential second]
    type = client-certificate
    host = api.test

    [rule second]
    host = api.test
    path = /second
    credential = second
"""


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    """Origins trust only its root, two steps up, so they need the chain."""
    folder = tmp_path_factory.mktemp("clients")
    return Authority(folder, "Team", Authority(folder, "Division", Authority(folder, "Client root")))


@pytest.fixture
def demanding(origins, authority, issuer):
    """Starts an origin that asks for a certificate, and leads the gates' names to it."""
    def start(*gates, kind=Origin, version=TLS13, mode=ssl.CERT_OPTIONAL):
        names = ["api.test", "other.test"]
        made = origins(kind) if kind is H2Origin else origins(context=authority.server_context(*names))
        made._context.load_verify_locations(issuer.root_file)
        made._context.maximum_version, made._context.verify_mode = version, mode
        for gate in gates:
            gate.hosts.update(dict.fromkeys(names, made.address))
        return made
    return start


def store(gate, blocks, *arguments, verb="add", name="api", status=0):
    gate.new_key(blocks[-1].splitlines()[1])
    return gate.cli("secret", verb, name, *arguments, stdin="".join(blocks), status=status)


def launch(gate, blocks, text=policy()):
    gate.write_policy(text, workers=1)  # One pool, so that any connection could be reused.
    gate.serve()
    store(gate, blocks)
    return gate.sandbox()


def seen_as(origin, agent, path="/", host="api.test"):
    assert agent.get(f"https://{host}{path}").status == 200
    return origin.last.client_name


def listen(origin, agent):
    def hold(request):
        request.start(headers={"Content-Type": "text/event-stream"})
        request.write(Feed.FIRST)
        request.wait_for_cut()

    origin.on("/events", hold if isinstance(origin, H2Origin) else Feed(silent=False))
    stream = agent.get("https://api.test/events", stream=True)
    assert stream.read(len(Feed.FIRST)) == Feed.FIRST
    return stream


def wait_until_closed(origin, name):
    used = {request.connection for request in origin.requests if request.client_name == name}
    assert used
    wait_for(lambda: used <= origin.closed_connections, f"the connections of {name} to close")


@either_protocol
@pytest.mark.parametrize("version", [TLS12, TLS13])
def test_each_request_has_just_the_certificate_of_its_rule(gate, demanding, issuer, kind, version):
    origin = demanding(gate, kind=kind, version=version)
    agent = launch(gate, issuer.client("one"), SECOND_CERTIFICATE + policy())
    store(gate, issuer.client("two"), name="second")
    assert "API" not in agent.env
    names = [seen_as(origin, agent, path) for path in ["/public", "/", "/second"] * 3]
    assert names == [None, "one", "two"] * 3
    assert len({request.connection for request in origin.requests}) == 3
    assert gate.audit.last(event="request")["credentials"] == ["second"]
    assert seen_as(origin, agent, host="other.test") is None
    assert agent.get("https://api.test/", bearer("x")).refusal == (403, "foreign_credential")

    gate.reload(policy().replace("credential = api", ""))
    assert seen_as(origin, agent) is None
    assert origin._context.session_stats()["hits"] == 0


@either_protocol
def test_rotating_pausing_and_revoking_leave_no_connection(gate, demanding, issuer, kind):
    origin = demanding(gate, kind=kind)
    agent = launch(gate, issuer.client("one"))
    stream = listen(origin, agent)
    assert (seen_as(origin, agent), seen_as(origin, agent, "/public")) == ("one", None)
    public = origin.last.connection

    store(gate, issuer.client("two"), verb="rotate")
    assert seen_as(origin, agent) == "two"
    rotated = store(gate, issuer.client("three"), "--cut", "--json", verb="rotate")
    assert json.loads(rotated.stdout)["streams_cut"] == 1 and stream.ends_with_error()
    wait_until_closed(origin, "one")
    wait_until_closed(origin, "two")

    assert seen_as(origin, agent) == "three"
    gate.cli("pause", "--credential", "api")
    wait_until_closed(origin, "three")
    assert agent.get("https://api.test/").refusal[1] == "paused"
    gate.cli("resume", "--credential", "api")

    stream = listen(origin, agent)
    assert seen_as(origin, agent) == "three"
    gate.cli("secret", "revoke", "api")
    assert stream.ends_with_error()
    wait_until_closed(origin, "three")
    assert agent.get("https://api.test/").refusal[1] == "credential_revoked"
    assert seen_as(origin, agent, "/public") is None and origin.last.connection == public
    assert origin._context.session_stats()["hits"] == 0


@either_protocol
def test_under_load_no_request_has_a_certificate_that_was_replaced_before_it(gate, demanding, issuer, kind):
    def work(path):
        connection = agent.tunnel()
        while len(stored) < 6:
            assert connection.request("GET", f"{path}?least={stored[-1]}").status == 200

    origin, stored = demanding(gate, kind=kind), [0]
    agent = launch(gate, issuer.client("0"))
    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, path) for path in ["/", "/", "/", "/public"]]
        try:
            for number in range(1, 6):
                wait_for(lambda: any(each.client_name == str(number - 1) for each in origin.requests), "use")
                store(gate, issuer.client(str(number)), verb="rotate")
                stored.append(number)
        finally:
            stored.extend(stored[-1:] * 6)
        for worker in workers:
            worker.result()
    for request in list(origin.requests):
        if request.path == "/public":
            assert request.client_name is None
        else:
            assert int(request.client_name) >= int(request.query["least"][0])


def test_what_is_queued_on_its_connection_does_not_arrive_after_revocation(gate, demanding, issuer):
    origin = demanding(gate, kind=H2Origin)
    origin.on("/upload", lambda request: None, read_body=False)
    client = H2Client(launch(gate, issuer.client("one")))
    upload = client.open("POST", "/upload")
    sink = wait_for(lambda: origin.requests, "the upload to start")[0].stream
    sink.peer.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)
    was_reset = select.poll()
    was_reset.register(sink.peer.sock, select.POLLHUP)
    with sink.peer.sending() as h2:
        h2.increment_flow_control_window(1 << 24, sink.id)
    with sink.peer.sending():  # The origin reads nothing meanwhile.
        upload.write(bytes(300_000))
        wait_until_backed_up(sink.peer.sock)
        client.open("DELETE", "/queued", end=True)
        gate.audit.wait_for(event="request", path="/queued")
        wait_until_backed_up(sink.peer.sock)
        gate.cli("secret", "revoke", "api")
        assert was_reset.poll(1000), "an orderly close would still deliver the queue"
    wait_until_closed(origin, "one")
    assert origin.targets == ["/upload"]


def test_a_dial_that_is_under_way_starts_again_with_the_new_certificate(gate, demanding, issuer):
    origin = demanding(gate)
    agent = launch(gate, issuer.client("old"))
    origin.accepting.clear()
    connection = agent.tunnel()
    connection.send(b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
    gate.audit.wait_for(event="request")
    store(gate, issuer.client("new"), "--cut", verb="rotate")
    origin.accepting.set()
    wait_for(lambda: origin.requests, "the request")
    assert [request.client_name for request in origin.requests] == ["new"]
    assert origin._context.session_stats()["accept_good"] == 1


def test_each_owner_has_their_own_within_a_rate(gate, demanding, issuer):
    origin = demanding(gate, kind=H2Origin)
    gate.write_policy(policy("per_owner = yes\nrate = 3/h"), workers=1)
    gate.serve()
    for owner in ["ann", "bob"]:
        store(gate, issuer.client(owner), "--owner", owner)
    ann, bob, eve = [gate.sandbox(owner, "--owner", owner) for owner in ["ann", "bob", "eve"]]
    assert [seen_as(origin, agent) for agent in [ann, bob]] == ["ann", "bob"]
    assert eve.get("https://api.test/").refusal[1] == "credential_missing"
    gate.cli("sandbox", "revoke", "ann", "--credential", "api")
    wait_until_closed(origin, "ann")
    assert seen_as(origin, bob) == "bob"
    assert 429 in [bob.get("https://api.test/").status for _ in range(2)]


def test_it_expires_with_the_certificate_and_a_new_one_has_its_own_date(gate, demanding, issuer):
    origin = demanding(gate)
    agent = launch(gate, issuer.client("first"))
    first = gate.listed("secret", "api")["expires"]
    store(gate, issuer.client("brief", 3 * SECONDS), verb="rotate")
    stream = listen(origin, agent)
    assert seen_as(origin, agent) == "brief"
    assert stream.ends_with_error()
    wait_until_closed(origin, "brief")
    assert agent.get("https://api.test/").refusal[1] == "credential_expired"

    store(gate, issuer.client("renewed", 60), verb="rotate")
    assert seen_as(origin, agent) == "renewed" and gate.listed("secret", "api")["expires"] > first
    store(gate, issuer.client("capped", 60), "--expires", "1d", verb="rotate")
    store(gate, issuer.client("still capped", 60), verb="rotate")
    assert gate.listed("secret", "api")["expires"] < first


def test_a_stream_ends_with_its_own_certificate_after_a_rotation(gate, demanding, issuer):
    origin = demanding(gate)
    agent = launch(gate, issuer.client("first"))
    store(gate, issuer.client("brief", 3 * SECONDS), verb="rotate")
    stream = listen(origin, agent)
    store(gate, issuer.client("renewed"), verb="rotate")
    assert stream.ends_with_error()
    assert seen_as(origin, agent) == "renewed"


def test_a_source_renews_it(gate, demanding, issuer):
    origin, file = demanding(gate), gate.folder / "client.pem"
    file.write_text("".join(issuer.client("one")))
    gate.write_policy(policy(f"source = file:{file}\nrefresh = 1s"))
    gate.serve()
    agent = gate.sandbox()
    assert seen_as(origin, agent) == "one"
    file.write_text("".join(issuer.client("two")))
    wait_for(lambda: seen_as(origin, agent) == "two", "the source to be read again")
    wait_until_closed(origin, "one")


def test_it_goes_with_a_key_through_a_parent_and_with_an_approved_draft(gate, demanding, issuer):
    origin = demanding(gate, mode=ssl.CERT_REQUIRED)
    with contextlib.closing(Parent()) as parent:
        parent.route(origin.address, origin)
        gate.settings["parent"] = parent.url
        text = policy().replace("credential = api", "credential = api, token")
        text += "[credential token]\nhost = api.test\nadd = Bearer {}"
        agent = launch(gate, issuer.client("one"), text)
        key = gate.add_secret("token")
        assert seen_as(origin, agent) == "one" and origin.last.holds(key) and parent.requests
        gate.reload(policy(rule="action = queue"))
        assert agent.post("https://api.test/draft", body=b"hello").refusal == (403, "queued")
        gate.cli("approve", gate.json("pending")[0]["id"])
        assert (origin.last.path, origin.last.client_name) == ("/draft", "one")


def test_diff_knows_that_a_request_goes_on_without_it(gate, demanding, issuer):
    origin = demanding(gate)
    assert seen_as(origin, launch(gate, issuer.client("one"))) == "one"
    gate.audit.wait_for(event="request")
    proposed = gate.folder / "proposed.ini"
    proposed.write_text(gate.policy_file.read_text().replace("credential = api", ""))
    report = gate.json("diff", proposed)
    assert (report["requests"], report["changed"]) == (1, [])


def test_explain_knows_that_a_key_does_not_stand_in_for_it(gate, demanding, issuer):
    origin = demanding(gate)
    text = policy("rate = 1/h").replace("credential = api", "credential = api, token")
    agent = launch(gate, issuer.client("one"), text + "[credential token]\nhost = api.test")
    gate.add_secret("token")
    assert seen_as(origin, agent) == "one"
    assert agent.get("https://api.test/").refusal == (429, "rate_limited")
    said = gate.json("explain", "--sandbox", "agent", "GET", "https://api.test/", status=None)
    assert said["code"] == "rate_limited"


def test_an_origin_may_ask_after_the_handshake(gate, demanding, issuer):
    def has_certificate(sock):
        with contextlib.suppress(ssl.SSLWantReadError):
            sock.recv(1)
        with contextlib.suppress(ValueError):  # While the certificate's messages are arriving.
            return client_name(sock)

    def ask(request):
        sock = request.wire.sock
        sock.verify_client_post_handshake()
        sock.do_handshake()
        sock.setblocking(False)
        wait_for(lambda: has_certificate(sock), "the certificate")
        request.reply(client_name(sock))

    origin = demanding(gate, mode=ssl.CERT_REQUIRED)
    origin._context.post_handshake_auth = True
    origin.on("/ask", ask)
    agent = launch(gate, issuer.client("one"))
    assert agent.get("https://api.test/ask").body == b"one"
    assert origin.last.client_name is None


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_a_certificate_that_cannot_sign_as_asked_is_not_just_left_out(gate, authority, issuer, version):
    """This origin would also serve a client that has none."""
    command = ["openssl", "s_server", "-accept", "127.0.0.1:0", "-www", version, "-verify", "3",
               "-cert", authority.mint(["api.test"], 30), "-client_sigalgs", "ed25519"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            gate.hosts["api.test"] = next(line for line in server.stdout if "ACCEPT" in line).split()[1]
            agent = launch(gate, issuer.client("curve"))
            assert "this kind of key" in agent.get("https://api.test/").json()["detail"]
            store(gate, issuer.client("edwards", key=ed25519.Ed25519PrivateKey.generate()), verb="rotate")
            assert b"edwards" in agent.get("https://api.test/").body
        finally:
            server.kill()


@either_protocol
def test_a_refused_certificate_is_reported_so(gate, demanding, authority, kind):
    demanding(gate, kind=kind)
    agent = launch(gate, authority.client("stranger"))
    for version in [TLS12, TLS13]:
        demanding(gate, kind=kind, version=version, mode=ssl.CERT_REQUIRED)
        gate.reload(policy())
        refused = agent.get("https://api.test/")
        assert refused.refusal == (502, "upstream_tls")
        assert "refused the client certificate" in refused.json()["detail"]


def key_as(key, form, password=None):
    encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, form, encryption).decode()


def test_pem_works_as_people_keep_it(gate, demanding, issuer):
    origin = demanding(gate, version=TLS12, mode=ssl.CERT_REQUIRED)
    agent = launch(gate, issuer.client("first"))
    old_form = serialization.PrivateFormat.TraditionalOpenSSL
    curve, big = ec.generate_private_key(ec.SECP384R1()), rsa.generate_private_key(65537, 2048)
    forms = {
        "reversed": "".join(reversed(issuer.client("reversed"))),
        "windows": "\ufeff" + "".join(issuer.client("windows")).replace("\n", "\r\n"),
        "joined": "".join(block.strip() for block in issuer.client("joined")),
        "indented": textwrap.indent("Bag Attributes\n".join(issuer.client("indented")), "    "),
        "curve": key_as(curve, old_form) + "".join(issuer.client("curve", key=curve)[:-1]),
        "renewed": issuer.client("lapsed", -1, curve)[0] + "".join(issuer.client("renewed", key=curve)),
        "rsa": "".join(issuer.client("rsa", key=big)[:-1]) + key_as(big, old_form),
        "edwards": "".join(issuer.client("edwards", key=ed25519.Ed25519PrivateKey.generate())),
    }
    for name, text in forms.items():
        gate.cli("secret", "rotate", "api", stdin=text)
        assert seen_as(origin, agent) == name


def test_a_bad_secret_is_refused_with_its_cause(gate, issuer):
    gate.write_policy(policy())
    key = ec.generate_private_key(ec.SECP256R1())
    leaf, *_, plain = issuer.client("one", key=key)
    gate.new_key(plain.splitlines()[1])
    forms = serialization.PrivateFormat
    for text, cause in [
        (leaf + issuer.client("two")[-1], "does not match"),
        (leaf + key_as(key, forms.PKCS8, b"made-up"), "is encrypted"),
        (leaf + key_as(key, forms.TraditionalOpenSSL, b"made-up"), "is encrypted"),
        (leaf, "no private key"),
        (plain, "no certificate"),
        (leaf + plain + plain, "more than one private key"),
        (leaf + plain[:100], "cut short"),
        (leaf.replace("MII", "!", 1) + plain, "certificate 1 of the secret is damaged"),
        (leaf + plain.replace("MIG", "AAA", 1), "private key is damaged"),
        ("client.pem", "not PEM"),
        ("".join(issuer.client("old", -1)), "certificate expired at"),
        ("".join(issuer.client("weak", key=rsa.generate_private_key(65537, 1024))), "too weak"),
    ]:
        assert cause in gate.cli("secret", "add", "api", stdin=text, status=1).stderr
    assert gate.json("secret", "list") == []


def test_a_policy_that_cannot_work_is_an_error(gate):
    both = policy("add = Bearer {}").replace("credential = api", "credential = api, second")
    gate.write_policy(SECOND_CERTIFICATE + both)
    said = gate.cli("check", status=2).output
    assert "takes no 'add'" in said and "can present only one" in said


def test_identify_knows_the_private_key_but_not_the_public_certificate(gate, issuer):
    kept = ec.generate_private_key(ec.SECP256R1())
    first, second = issuer.client("1"), issuer.client("2", key=kept)
    *chain, key = issuer.client("3", key=kept)
    launch(gate, first)
    store(gate, second, verb="rotate")
    gate.cli("secret", "rotate", "api", stdin=key + "".join(chain))
    assert gate.json("identify", "--revoke", stdin=chain[0], status=None)["kind"] == "unknown"
    assert gate.json("identify", "--revoke", stdin="".join(first))["state"] == "rotated"
    assert gate.json("identify", stdin=key)["state"] == "active"
    assert gate.json("identify", "--revoke", stdin="".join(second))["state"] == "revoked"


def test_identify_knows_a_private_key_that_was_stored_without_line_ends(gate, issuer):
    *chain, key = issuer.client("one", key=ed25519.Ed25519PrivateKey.generate())
    launch(gate, issuer.client("first"))
    gate.cli("secret", "rotate", "api", stdin="".join(chain) + key.replace("\n", ""))
    assert gate.json("identify", stdin=key, status=None).get("state") == "active"


def test_a_backup_brings_it_to_a_fleet_where_one_node_rotates_and_revokes_it(gate, fleet, demanding, issuer):
    gate.write_policy(policy())
    store(gate, issuer.client("one"))
    gate.cli("backup", gate.folder / "backup.db")
    a, b = fleet.add(policy()), fleet.add(policy())
    a.cli("restore", gate.folder / "backup.db", "--master-key", gate.home / "master.key")
    origin = demanding(a, b, mode=ssl.CERT_REQUIRED)
    for node in [a, b]:
        node.write_policy(policy())
        fleet.serve(node)
    agent = through(b, a.sandbox())
    fleet.wait_until_ready()
    assert seen_as(origin, agent) == "one"
    store(a, issuer.client("two"), verb="rotate")
    assert seen_as(origin, agent) == "two"
    a.cli("secret", "revoke", "api")
    assert agent.get("https://api.test/").refusal[1] == "credential_revoked"
    wait_until_closed(origin, "two")
