"""Names, DNS, [hosts], IPv6 and the private-address guard. Only `explain` is ever shown other addresses."""

import contextlib

import pytest

from harness import API, OPEN, head, wait_for
from harness.client import tls_context
from harness.ports import closed_port, needs_ipv6

LOOPBACK = "network = 127.0.0.0/8, ::1/128"


def allow(host, *lines):
    return "\n".join(["[rule site]", f"host = {host}", *lines, ""])


def test_a_name_is_resolved_and_its_address_logged(gate, origin, resolver):
    resolver.add("site.test", "127.0.0.1")
    agent = gate.launch(allow(f"site.test:{origin.port}", LOOPBACK))
    assert agent.get(f"https://site.test:{origin.port}/").status == 200
    assert set(resolver.queries) == {"site.test"}
    assert gate.audit.response_to(host="site.test")["address"].startswith("127.0.0.1")


@pytest.mark.parametrize("ttl, cached", [(300, True), (0, False)])
def test_answers_are_cached_as_their_ttl_says(gate, origin, resolver, ttl, cached):
    resolver.add("site.test", "127.0.0.1", ttl=ttl)
    tunnel = gate.launch(allow(f"site.test:{origin.port}", LOOPBACK)).tunnel("site.test", origin.port)
    assert tunnel.get("/").status == 200
    asked = len(resolver.queries)
    assert tunnel.get("/").status == 200
    assert (len(resolver.queries) == asked) == cached


def test_a_cached_answer_lapses(gate, origins, resolver):
    old = origins(host="127.0.0.2")
    new = origins(host="127.0.0.3", port=old.port)
    resolver.add("site.test", old.host, ttl=1)
    tunnel = gate.launch(allow(f"site.test:{old.port}", LOOPBACK)).tunnel("site.test", old.port)
    assert tunnel.get("/").status == 200
    resolver.add("site.test", new.host, ttl=1)
    wait_for(lambda: tunnel.get("/").status == 200 and new.requests, "the new address to be used")


def test_a_name_that_was_missing_works_as_soon_as_it_exists(gate, origin, resolver):
    agent = gate.launch(allow(f"site.test:{origin.port}", LOOPBACK), workers=1)
    url = f"https://site.test:{origin.port}/"
    assert agent.get(url).refusal == (502, "dns_failed")
    resolver.add("site.test", "127.0.0.1")
    assert agent.get(url).status == 200


def test_an_unknown_name_fails_and_no_search_domain_is_tried(gate, resolver):
    gate.write_policy(allow("missing"))
    gate.serve(env={"LOCALDOMAIN": "search.test"})
    assert gate.sandbox().get("https://missing/").refusal == (502, "dns_failed")
    assert set(resolver.queries) == {"missing"}


def test_a_slow_lookup_holds_up_nobody_else(gate, origin, resolver):
    resolver.add("site.test", "127.0.0.1")
    resolver.answering.clear()
    agent = gate.launch(API + allow(f"site.test:{origin.port}", LOOPBACK), workers=1)
    waiting, leaving = agent.tunnel("site.test", origin.port), agent.tunnel("site.test", origin.port)
    waiting.send_request("GET", "/")
    leaving.send_request("GET", "/")
    wait_for(lambda: resolver.queries, "the lookup to start")
    leaving.reset()
    assert agent.call().status == 200
    resolver.answering.set()
    assert waiting.response().status == 200


@pytest.mark.parametrize("host", ["site.test", "127.0.0.1"])
@pytest.mark.parametrize("network", ["", "network = 127.0.0.2/32"])
def test_a_private_address_needs_a_network_that_covers_it(gate, origin, resolver, host, network):
    resolver.add("site.test", "127.0.0.1")
    agent = gate.launch(allow(f"{host}:{origin.port}", network))
    assert agent.get(f"https://{host}:{origin.port}/").refusal == (403, "private_address")
    assert origin.connections == 0


def test_only_the_permitted_addresses_of_a_name_are_dialled(gate, origins, resolver):
    forbidden = origins(host="127.0.0.2")
    permitted = origins(host="127.0.0.3", port=forbidden.port)
    resolver.add("site.test", forbidden.host, permitted.host)
    agent = gate.launch(allow(f"site.test:{permitted.port}", "network = 127.0.0.3/32"))
    assert agent.get(f"https://site.test:{permitted.port}/").status == 200
    assert forbidden.connections == 0


def test_a_pooled_connection_is_judged_again_under_each_rule(gate, origin, resolver):
    resolver.add("site.test", "127.0.0.1", ttl=300)
    host = f"site.test:{origin.port}"
    agent = gate.launch(allow(host, "path = /inside", LOOPBACK) + f"[rule public]\nhost = {host}")
    tunnel = agent.tunnel("site.test", origin.port)
    assert tunnel.get("/inside").status == 200
    assert tunnel.get("/elsewhere").refusal == (403, "private_address")


def test_a_deny_rule_on_a_range_stops_a_name_that_resolves_into_it(gate, origin, resolver):
    resolver.add("site.test", "127.0.0.1")
    agent = gate.launch(allow(f"site.test:{origin.port}", LOOPBACK) + """
        [rule no-range]
        host = 127.0.0.0/30
        action = deny
    """)
    assert agent.get(f"https://site.test:{origin.port}/").refusal == (403, "denied")
    assert origin.connections == 0


@pytest.mark.parametrize("address", [
    "0.0.0.0", "10.0.0.1", "100.64.0.1", "127.0.0.1", "169.254.1.1", "172.16.0.1", "192.168.0.1", "224.0.0.1",
    "::", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "fc00::1", "fe80::1",
])
def test_explain_knows_the_private_ranges(gate, address):
    gate.write_policy(allow("site.test"))
    assert gate.explain("--address", address, "GET", "https://site.test/")["code"] == "private_address"


def test_explain_allows_public_addresses_and_named_networks(gate):
    gate.write_policy(allow("site.test", "network = 10.0.4.0/24"))
    for address in ["100.128.0.1", "172.32.0.1", "2600::1", "10.0.4.7"]:
        assert gate.explain("--address", address, "GET", "https://site.test/")["decision"] == "allow", address
    assert gate.explain("--address", "10.0.5.7", "GET", "https://site.test/")["code"] == "private_address"


def test_explain_refuses_numbers_that_resolvers_read_in_different_ways(gate):
    gate.write_policy(allow("*"))
    for host in ["0177.0.0.1", "2130706433", "0x7f.0.0.1", "127.1", "127.0.0.01"]:
        assert gate.cli("explain", "GET", f"https://{host}/", status=None).returncode in (1, 2), host


def test_a_pin_covers_ports_80_and_443_and_needs_no_dns(gate, origin, resolver):
    agent = gate.launch(OPEN + "host = api.test:8443")
    assert agent.get("https://api.test/").status == agent.get("http://api.test/").status == 200
    assert resolver.queries == []
    assert agent.get("https://api.test:8443/").refusal == (502, "dns_failed")


def test_a_pin_with_a_port_keeps_the_name_and_port_that_were_asked_for(gate, origins):
    elsewhere = origins()
    gate.hosts["api.test:8443"] = elsewhere.address
    assert gate.launch(allow("api.test:8443")).get("https://api.test:8443/").status == 200
    assert (elsewhere.last.sni, elsewhere.last.headers["Host"]) == ("api.test", "api.test:8443")
    assert gate.audit.last(event="request")["port"] == 8443


def test_a_pin_without_a_port_on_its_address_keeps_the_port_that_was_asked_for(gate, origin):
    gate.hosts[f"site.test:{origin.port}"] = origin.host
    agent = gate.launch(allow(f"site.test:{origin.port}"))
    assert agent.get(f"https://site.test:{origin.port}/").status == 200


def test_each_address_of_a_pin_is_tried(gate, origin):
    with closed_port() as closed:
        gate.hosts["api.test"] = "%s:%d, %s" % (*closed.getsockname(), origin.address)
        assert gate.launch().call().status == 200


@needs_ipv6
@pytest.mark.parametrize("dead, live", [("::1", "127.0.0.1"), ("127.0.0.1", "::1")])
def test_a_name_with_one_dead_and_one_live_address(gate, origins, resolver, dead, live):
    closed, origin = dead_and_live(origins, dead, live)
    with closed:
        resolver.add("site.test", dead, live)
        agent = gate.launch(allow(f"site.test:{origin.port}", LOOPBACK))
        assert agent.get(f"https://site.test:{origin.port}/").status == 200


def dead_and_live(origins, dead, live):
    """The same port on two addresses. Another process may hold it on one of them, so try a few."""
    for _ in range(20):
        origin = origins(host=live)
        with contextlib.suppress(OSError):
            return closed_port(dead, origin.port), origin
    raise AssertionError("found no port that is free on both addresses")


@needs_ipv6
def test_ipv6_on_both_sides(gate, origins):
    origin = origins(host="::1")
    gate.hosts["api.test"] = origin.address
    agent = gate.launch(API + allow(origin.address, LOOPBACK), listen="[::1]:0")
    assert agent.env["HTTPS_PROXY"].endswith(f"@[::1]:{gate.address[1]}")
    assert agent.call().status == 200
    assert agent.get(f"https://{origin.address}/").status == 200
    assert origin.last.headers["Host"] == origin.address


@needs_ipv6
def test_an_ipv4_address_written_as_ipv6_is_still_private(gate, origin):
    host = f"[::ffff:127.0.0.1]:{origin.port}"
    agent = gate.launch(allow(f"http://*:{origin.port}"))
    assert agent.get(f"http://{host}/").refusal in [(403, "private_address"), (400, "bad_request")]
    assert origin.connections == 0


@pytest.mark.parametrize("target", [
    "DENIED.test.:443", "denied.test..:443", "bücher.test:443", "BÜCHER.test:443", "XN--BCHER-KVA.test:443",
    "denied\u3002test:443", "denied.test\0.fine.test:443", "[denied.test]:443", "denied.test:99999",
    "denied.test:65979", "denied.test:+443", "denied.test:", "denied%2etest:443", "fine.test@denied.test:443",
    "a,b.denied.test:443", ":443",
])
def test_no_spelling_of_a_denied_name_reaches_dns_or_its_origin(gate, origin, resolver, target):
    agent = gate.launch(allow("*") + """
        [rule blocked]
        host = denied.test, *.denied.test, xn--bcher-kva.test
        action = deny
    """)
    response = agent.send_connect(target)
    if response.status == 200:
        response.connection.start_tls(tls_context(), None)
        response = response.connection.exchange(head("GET / HTTP/1.1", {"Host": target}))
    assert response.refusal in [(400, "bad_request"), (403, "denied")]
    assert (resolver.queries, origin.connections) == ([], 0)


def test_other_spellings_of_an_allowed_name_are_that_name(gate, origin):
    agent = gate.launch()
    tunnel = agent.tunnel("API.Test.", tls=False)
    tunnel.start_tls(agent.tls, "api.test")
    assert tunnel.get("/", {"Host": "Api.TEST", **agent.auth()}).status == 200
    assert origin.last.sni == "api.test" and origin.saw(gate.keys["api"])
    assert gate.audit.last(event="request")["host"] == "api.test"


def test_a_unicode_name_in_the_policy_means_its_punycode(gate, origin):
    gate.hosts["xn--bcher-kva.test"] = origin.address
    assert gate.launch(allow("Bücher.test")).get("https://xn--bcher-kva.test/").status == 200


def test_abandoned_lookups_count_against_their_own_sandbox_alone(gate, resolver):
    greedy = gate.launch("[rule any]\nhost = http://*.slow.test", workers=1, connect_timeout="500ms")
    other = gate.sandbox("other")
    resolver.answering.clear()
    for number in range(1100):
        connection = greedy.connect()
        connection.host = f"n{number}.slow.test"
        connection.send_request("GET", f"http://{connection.host}/", greedy.login)
        connection.close()
    assert greedy.get("http://more.slow.test/").refusal == (503, "overloaded")
    assert other.get("http://other.slow.test/").refusal == (502, "dns_failed")
