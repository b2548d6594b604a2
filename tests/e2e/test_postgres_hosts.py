"""The ways to a PostgreSQL: several hosts, a name with several addresses, and a pooler."""

import socket
import subprocess
import time

import pytest

from harness import API, wait_for
from harness.postgres import PgBouncer


@pytest.fixture
def poolers(postgres):
    """Starts a PgBouncer a call. A test names it before `homes`, whose last checks still need the store."""
    started = []

    def start(**settings):
        started.append(PgBouncer(postgres, **settings))
        return started[-1]

    yield start
    for each in started:
        each.close()


def url(database, *ports, options="connect_timeout=1"):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://keygate@{hosts}/{database.rpartition('/')[2]}?{options}"


def failure_to_open(gate, store):
    gate.home.mkdir(mode=0o700, exist_ok=True)
    gate.write_policy(API, store=store)
    return gate.cli("init", status=1).stderr


def test_a_node_starts_past_a_silent_host_and_fails_over_when_its_own_falls_silent(homes, postgres):
    database, first, second = postgres.new_database(), postgres.new_cable(), postgres.new_cable()
    gate = homes().init(store=url(database, first.port, second.port), lease="2s")
    first.cut()
    gate.serve()
    first.mend()
    gate.add_secret()
    agent = gate.sandbox()
    assert agent.call().status == 200

    second.cut()
    postgres.sql("UPDATE nodes SET beat = 0", database)
    wait_for(lambda: postgres.sql("SELECT beat FROM nodes", database) != "0", "a renewal by way of host 1")
    wait_for(lambda: agent.call().status == 200, "the node to serve again")
    gate.cli("secret", "revoke", "api")
    assert agent.call().refusal[1] == "credential_revoked"
    second.mend()


def test_a_node_keeps_its_lease_while_it_leaves_a_silent_host(homes, postgres):
    database, first = postgres.new_database(), postgres.new_cable()
    gate = homes().init(store=url(database, first.port, postgres.port), lease="7s")
    agent = gate.launch()
    first.cut()
    postgres.sql("UPDATE nodes SET beat = 0", database)

    def has_renewed():
        assert agent.call().status == 200
        return postgres.sql("SELECT beat FROM nodes", database) != "0"

    try:
        wait_for(has_renewed, "a renewal by way of host 2")
    finally:
        first.mend()


def test_a_node_leaves_a_host_that_has_become_read_only(homes, postgres):
    database, first = postgres.new_database(), postgres.new_cable()
    gate = homes().init(store=url(database, first.port, postgres.port), lease="2s")
    agent = gate.launch()
    # Only the node's present session is demoted, as if that host alone had been told to take no more writes.
    postgres.sql("""CREATE TABLE demoted (pid INT); CREATE SEQUENCE renewals;
        CREATE FUNCTION demote() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('renewals') = 1 THEN
                INSERT INTO demoted VALUES (pg_backend_pid());
                SET default_transaction_read_only = on;
            END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER demote AFTER UPDATE OF beat ON nodes EXECUTE FUNCTION demote()""", database)
    wait_for(lambda: int(postgres.sql("SELECT last_value FROM renewals", database)) > 1, "a later renewal")
    assert postgres.sql("SELECT COUNT(*) FROM demoted", database) == "1"
    first.cut()  # It is no longer in use.
    gate.cli("secret", "revoke", "api")
    assert agent.call().refusal[1] == "credential_revoked"
    first.mend()


def test_a_host_that_falls_silent_just_after_the_login_gets_no_more_time(homes, postgres):
    """So does a pooler whose database has gone."""
    database, first = postgres.new_database(), postgres.new_cable()
    gate = homes().init(store=url(database, first.port, postgres.port))
    first.cut_after = b"pg_backend_pid"
    began = time.monotonic()
    gate.cli("sandbox", "list")
    assert first.cut_after is None and time.monotonic() - began < 15
    first.mend()


@pytest.mark.parametrize("default, used", [("off", "on"), ("local", "on"), ("remote_write", "on"),
                                           ("remote_apply", "remote_apply")])
def test_a_revocation_waits_for_the_standby_whatever_the_databases_default(homes, postgres, default, used):
    database = postgres.new_database()
    gate = homes().init(store=database)
    gate.add_secret()
    postgres.sql(f"""ALTER DATABASE {database.rpartition('/')[2]} SET synchronous_commit = {default};
        CREATE TABLE seen (setting TEXT);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (current_setting('synchronous_commit'));
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER INSERT ON changes EXECUTE FUNCTION note()""", database)
    gate.cli("secret", "revoke", "api")
    assert postgres.sql("SELECT DISTINCT setting FROM seen", database) == used


def test_every_host_is_held_to_the_urls_tls_settings(homes, postgres):
    store = url(postgres.new_database(), postgres.new_cable().port, postgres.port, options="sslmode=require")
    first, second = failure_to_open(homes(), store).split("host 1: ")[1].split("; host 2: ")
    assert "SSL was required" in first and "SSL was required" in second


def test_when_no_host_will_do_the_fault_of_each_is_told(homes, postgres):
    database, silent = postgres.new_database(), postgres.new_cable()
    postgres.sql(f"ALTER DATABASE {database.rpartition('/')[2]} SET default_transaction_read_only = on")
    silent.cut()
    said = failure_to_open(homes(), url(database, postgres.port, silent.port))
    silent.mend()
    first, second = said.split("host 1: ")[1].split("; host 2: ")
    assert "read-only" in first and "does not answer" in second


@pytest.mark.namespace
def test_a_names_second_address_is_tried_when_the_first_drops_packets(homes, tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.1 database.test\n127.0.0.2 database.test\n")
    subprocess.run(["mount", "--bind", tmp_path / "hosts", "/etc/hosts"], check=True)
    first, second = [found[4] for found in socket.getaddrinfo("database.test", 5432, type=socket.SOCK_STREAM)]
    # A listener whose queue is full drops whatever else comes.
    with socket.create_server(first, backlog=0), socket.create_connection(first):
        with socket.create_server(second) as listener:
            said = failure_to_open(homes(), "postgresql://keygate@database.test/keygate?connect_timeout=1")
            listener.setblocking(False)
            listener.accept()[0].close()
    assert "does not answer" in said


@pytest.mark.parametrize("mode, in_turn", [("transaction", 0), ("transaction", 1), ("statement", 0)])
def test_pgbouncer_is_refused_unless_it_pools_by_session(poolers, homes, postgres, mode, in_turn):
    database = postgres.new_database()
    store = url(database, poolers(pool_mode=mode, server_round_robin=in_turn).port, options="")
    command = ["psql", "-Xq", "--dbname", store, "--command", "SELECT pg_sleep(0.1)"]
    for user in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]:
        assert user.wait() == 0  # They leave it several connections to choose from.
    assert "pool_mode = session" in failure_to_open(homes(), store)
    assert postgres.sql("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'", database) == "0"


def test_pgbouncer_works_when_it_pools_by_session(poolers, homes, postgres):
    gate = homes().init(store=url(postgres.new_database(), poolers(pool_mode="session").port, options=""))
    agent = gate.launch()
    assert agent.call().status == 200
    gate.cli("secret", "revoke", "api")
    assert agent.call().refusal[1] == "credential_revoked"


def test_a_session_pool_of_one_connection_is_enough(poolers, homes, postgres):
    database = postgres.new_database()
    gate = homes().init(store=database)
    pooler = poolers(pool_mode="session", default_pool_size=1)
    gate.write_policy(API, store=url(database, pooler.port, options=""))
    assert gate.cli("sandbox", "list").stderr == ""
    gate.write_policy(API, store=database)
