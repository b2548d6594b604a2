"""Fixtures. Each test gets a keygate home, an origin and a resolver of its own, all on loopback."""

import contextlib
import os
import resource
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import API, Authority, Gate, Origin, Resolver, hygiene, oidc, namespace, skips  # noqa: E402
from harness.console import chromium, console_agent, console_url, page  # noqa: E402, F401
from harness.faults import Faults  # noqa: E402
from harness.fleet import Fleet  # noqa: E402
from harness.laptop import open_laptop  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.websocket import Endpoint  # noqa: E402

CHECKOUT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run the endurance tests at full length")
    parser.addoption("--agents", action="store_true", help="run the tests that use real coding agents")
    parser.addoption("--kubernetes", action="store_true", help="run the tests that use a real kube-apiserver")


def pytest_configure():
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A job in the background or under nohup ignores these, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in [signal.SIGQUIT, signal.SIGHUP]:
        signal.signal(number, signal.SIG_DFL)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("either_store"):
        metafunc.parametrize("gate", ["sqlite", "postgresql"], indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("agents") and not item.config.getoption("--agents"):
        pytest.skip("runs real agents: use tools/test --agents")
    if item.get_closest_marker("kubernetes") and not item.config.getoption("--kubernetes"):
        pytest.skip("runs kube-apiserver: use tools/test --kubernetes")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    skips.fail_if_unlisted((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    skips.fail_if_unlisted((yield).get_result())


def pytest_pyfunc_call(pyfuncitem):
    if pyfuncitem.get_closest_marker("namespace") and not namespace.inside():
        namespace.rerun(pyfuncitem)
        return True
    return None


def program(variable, default):
    path = Path(os.environ.get(variable) or CHECKOUT / default).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist: build it, or set {variable}", pytrace=False)
    return path


def sanitized():
    return program("KEYGATE_BIN", "build/test/keygate")


def optimised():
    return program("KEYGATE_RELEASE_BIN", "build/release/keygate")


@pytest.fixture
def thorough(request):
    return request.config.getoption("--thorough")


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """The CA of the origins. keygate trusts it; sandboxes do not."""
    return Authority(tmp_path_factory.mktemp("authority"), "Origin root")


@pytest.fixture
def origins(authority):
    """Starts one more origin a call, with its class's arguments."""
    started = []

    def start(kind=Origin, **options):
        started.append(kind(authority, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def origin(origins):
    return origins()


@pytest.fixture
def endpoint(origin):
    """The server's end of WebSockets, on the origin."""
    made = Endpoint(origin)
    yield made
    made.close()


@pytest.fixture
def provider(authority):
    """An OpenID Connect provider."""
    with contextlib.closing(oidc.Provider(authority)) as made:
        yield made


@pytest.fixture
def resolver():
    started = Resolver()
    yield started
    started.close()


@pytest.fixture(scope="session")
def postgres():
    started = Postgres(CHECKOUT / "tools/postgres")
    yield started
    started.close()


@pytest.fixture
def homes(tmp_path, authority, origin, resolver):
    """Makes a gate a call, with no files yet. api.test, other.test and denied.test lead to `origin`."""
    made = []

    def make(name="", quick=False):
        gate = Gate(optimised() if quick else sanitized(), tmp_path / name, optimised())
        gate.settings.update(dns=resolver.address, upstream_ca=authority.root_file)
        gate.hosts.update(dict.fromkeys(["api.test", "other.test", "denied.test"], origin.address))
        if made:
            gate.every_key, gate.every_token, gate.keys = made[0].every_key, made[0].every_token, made[0].keys
        gate.folder.mkdir(exist_ok=True)
        made.append(gate)
        return gate

    yield make
    with contextlib.ExitStack() as endings:
        for gate in made:
            endings.callback(hygiene.finish, gate)


@pytest.fixture
def gate(request, homes):
    """An initialised home, not yet serving. Its store is SQLite, unless the test is marked `either_store`."""
    made = homes()
    if getattr(request, "param", None) == "postgresql":
        made.init(store=request.getfixturevalue("postgres").new_database())
    else:
        made.chore("init")
    made.write_policy(API)
    return made


@pytest.fixture
def fleet(postgres, homes):
    """Nodes that share a database. It has none until it is launched."""
    made = Fleet(postgres, homes)
    yield made
    made.mend()


@pytest.fixture
def release_gate(gate):
    """The gate on the optimised build, for what the sanitizers would distort: memory and the clock."""
    gate.program = optimised()
    return gate


@pytest.fixture
def race_gate(gate):
    """The gate under ThreadSanitizer."""
    gate.program = program("KEYGATE_RACE_BIN", "build/race/keygate")
    gate.env["TSAN_OPTIONS"] = f"suppressions={Path(__file__).with_name('tsan.supp')}"
    return gate


@pytest.fixture
def faults(thorough):
    """The build whose allocations a test can fail, and the means to fail them; see tests/faulty."""
    with Faults(program("KEYGATE_FAULTY_BIN", "build/test/keygate-faulty"), thorough) as made:
        yield made


@pytest.fixture(params=["running", "stopped"])
def any_gate(request, gate):
    """Runs a test twice: commands go to the server, then straight to the store."""
    if request.param == "running":
        gate.serve()
    return gate


@pytest.fixture
def laptop(authority, origin, resolver):
    """A gate that an unprivileged user owns, for `keygate run`. It has the API policy, and is not serving."""
    yield from open_laptop(sanitized(), authority, origin, resolver)


@pytest.fixture
def release_laptop(authority, origin, resolver):
    yield from open_laptop(optimised(), authority, origin, resolver)
