"""The release build is installed and packaged once, and what that leaves behind must work.

With --thorough, or where there is no release build, a fresh clone of HEAD is built for it and then deleted.
"""

import fcntl
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import API
from harness.audit import Audit
from harness.server import Server

CHECKOUT = Path(__file__).resolve().parents[2]
RELEASE = CHECKOUT / "build/release"
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"

pytestmark = pytest.mark.timeout(600)

# Whatever dpkg and the package's scripts write goes to memory. With /run empty, they find no systemd.
THROWAWAY_SYSTEM = """
    mount -t tmpfs tmpfs /run
    for folder in etc usr var; do
        mkdir -p /run/upper/$folder /run/work/$folder
        mount -t overlay -o lowerdir=/$folder,upperdir=/run/upper/$folder,workdir=/run/work/$folder \
            overlay /$folder
    done
    echo ready
    read -r _
"""


def run(*command, status=0, **options):
    done = subprocess.run(command, env={"PATH": PATH}, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, **options)
    assert done.returncode == status, done.stdout
    return done.stdout


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=PATH):
            pytest.skip(f"needs {program}")


def install_into(folder, build):
    run("cmake", "--install", build, "--prefix", folder / "prefix")
    if shutil.which("dpkg-shlibdeps"):
        run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder / "packed")
        shutil.move(next(folder.glob("packed/keygate_*.deb")), folder / "keygate.deb")


def build_into(folder):
    source, build = folder / "source", folder / "source/build"
    run("git", "clone", "--quiet", CHECKOUT, source)
    run("cmake", "-S", source, "-B", build, "-G", "Ninja")
    run("cmake", "--build", build)
    install_into(folder, build)
    shutil.rmtree(source)


@pytest.fixture(scope="session")
def built(tmp_path_factory, pytestconfig):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "installed"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:  # The first of xdist's workers builds for all of them.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            assert not (folder / "source").exists(), "the build failed in another test"
            if pytestconfig.getoption("--thorough") or not (RELEASE / "keygate").exists():
                build_into(folder)
            else:
                install_into(folder, RELEASE)
            (folder / "done").touch()
    return folder


@pytest.fixture
def package(built):
    need("dpkg-shlibdeps")
    return built / "keygate.deb"


class System:
    """This machine as a private mount namespace sees it. Its changes end with that namespace."""

    def __init__(self, pid):
        self.enter = ["nsenter", "--mount", "--target", str(pid)]
        self.root = Path(f"/proc/{pid}/root")

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def as_unit(self, key):
        """The command that systemd would run for this key, though without the unit's confinement."""
        lines = (self.root / "usr/lib/systemd/system/keygate.service").read_text().splitlines()
        unit = dict(line.split("=", 1) for line in lines if "=" in line and line[0] != "#")
        return [*self.enter, "setpriv", "--reuid", unit["User"], "--regid", unit["Group"], "--clear-groups",
                "env", unit["Environment"], *shlex.split(unit[key])]

    def manage(self, gate):
        """Points the gate at the service's files, with keygatectl as its program."""
        gate.program = gate.quick_program = gate.folder / "keygatectl"
        gate.program.write_text(f'#!/bin/sh\nexec {shlex.join(self.enter)} /usr/sbin/keygatectl "$@"\n')
        gate.program.chmod(0o755)
        gate.home = self.root / "var/lib/keygate"
        gate.audit = Audit(gate.home / "audit.jsonl")
        gate.policy_file = self.root / "etc/keygate/keygate.ini"
        roots = gate.policy_file.with_name("roots.pem")
        shutil.copy(gate.settings["upstream_ca"], roots)
        roots.chmod(0o644)
        gate.write_policy(API, upstream_ca=roots.name)

    def pretend_systemd_runs(self):
        """Returns the file where stand-ins for its commands note their arguments. They always succeed."""
        (self.root / "run/systemd/system").mkdir(parents=True)
        for name in ["systemctl", "deb-systemd-invoke"]:
            self.write_script(f"usr/bin/{name}", 'echo "$*" >> /run/calls')
        return self.root / "run/calls"

    def write_script(self, path, text):
        (self.root / path).write_text(f"#!/bin/sh\n{text}\n")
        (self.root / path).chmod(0o755)

    def start_service(self, gate):
        run(*self.as_unit("ExecStartPre"))
        gate.server = Server(self.as_unit("ExecStart"), {"PATH": PATH}, gate.folder)
        gate.server.wait_until_ready()


@pytest.fixture
def system(package):
    """One with the package installed."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to run dpkg over throwaway overlays")
    if Path("/var/lib/keygate").exists() or Path("/etc/keygate").exists():
        pytest.skip("keygate is installed on this machine")
    with subprocess.Popen(["unshare", "--mount", "--propagation", "private", "sh", "-ec", THROWAWAY_SYSTEM],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if holder.stdout.readline() != "ready\n":
            pytest.skip("needs a mount namespace with overlays")
        made = System(holder.pid)
        made.run("dpkg", "--install", "--no-triggers", package)
        yield made
    assert not Path("/etc/keygate").exists()


def assert_swaps(gate, agent, origin):
    assert agent.call().status == 200
    assert origin.last.holds(gate.keys["api"]) and not origin.last.holds(agent.placeholder())


def assert_works_from_nothing(program, gate, origin):
    shutil.rmtree(gate.home)
    gate.program = gate.quick_program = program
    gate.cli("init")
    gate.cli("test")  # The starter policy and its presets are in the program.
    assert_swaps(gate, gate.launch(), origin)


def test_the_installed_program_swaps_a_key(built, gate, origin):
    assert not (built / "source").exists()
    assert_works_from_nothing(built / "prefix/bin/keygate", gate, origin)


def test_installing_puts_the_manuals_and_completions_under_the_prefix(built):
    for name in ["man/man1/keygate.1", "man/man5/keygate.ini.5", "man/man8/keygatectl.8",
                 "bash-completion/completions/keygate", "zsh/site-functions/_keygate",
                 "keygate/keygate.ini", "keygate/keygate.logrotate", "doc/keygate/docs/policy.md"]:
        assert (built / "prefix/share" / name).stat().st_size > 0
    assert f"{built}/prefix/bin/keygate" in (built / "prefix/sbin/keygatectl").read_text()


def test_the_files_for_deployment_are_installed_and_nothing_beside_them(built):
    docs = built / "prefix/share/doc/keygate"
    installed = {str(path.relative_to(docs)) for path in docs.glob("conf/**/*") if path.is_file()}
    assert installed == set(run("git", "-C", CHECKOUT, "ls-files", "conf/deploy").split())


def test_systemd_accepts_the_unit_and_rates_it_well_confined(built):
    need("systemd-analyze")
    unit = built / "prefix/lib/systemd/system/keygate.service"
    assert "keygate" not in run("systemd-analyze", "verify", "--man=no", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_unpacked_package_swaps_a_key_with_the_checkout_gone(package, gate, origin):
    depends = {each.split()[0] for each in run("dpkg-deb", "--field", package, "Depends").split(",")}
    assert {"bubblewrap", "ca-certificates", "libc6", "libsqlite3-0"} <= depends
    root = gate.folder / "unpacked"
    run("dpkg-deb", "--extract", package, root)
    assert (root / "usr/share/man/man1/keygate.1.gz").is_file()
    assert (root / "usr/share/zsh/vendor-completions/_keygate").is_file()
    assert_works_from_nothing(root / "usr/bin/keygate", gate, origin)


def test_the_installed_service_swaps_a_key_across_a_rotation_and_an_upgrade(system, package, gate, origin):
    need("logrotate")
    system.manage(gate)
    system.start_service(gate)
    gate.add_secret()
    agent = gate.sandbox()
    assert_swaps(gate, agent, origin)
    run(*system.as_unit("ExecReload"))

    # With the service stopped and the log rotated away, root's command is what makes the next log.
    gate.stop()
    system.run("logrotate", "--force", "/etc/logrotate.d/keygate")
    assert not gate.audit.path.exists()
    gate.rotate_secret()
    assert system.run("find", "/var/lib/keygate", "!", "-user", "keygate") == ""

    system.run("dpkg", "--install", "--no-triggers", package)
    system.start_service(gate)
    assert_swaps(gate, agent, origin)


def test_an_upgrade_restarts_the_running_service(system, package, gate, origin):
    system.manage(gate)
    system.start_service(gate)
    gate.add_secret()
    feed, agent, calls = origin.feed(), gate.sandbox(), system.pretend_systemd_runs()
    stream, first = agent.listen(), gate.server.pid

    def configure():
        return system.run("/var/lib/dpkg/info/keygate.postinst", "configure", "0.1")

    system.write_script("usr/sbin/policy-rc.d", "exit 101")  # Forbidden.
    configure()
    system.write_script("usr/sbin/policy-rc.d", "exit 104")  # Allowed, as is 0.
    policy = gate.policy_file.read_text()
    gate.policy_file.write_text("[no such section]")
    assert "not in force" in configure() and gate.json("status")["pid"] == first

    gate.policy_file.write_text(policy)
    system.run("dpkg", "--install", "--no-triggers", package)
    status = gate.json("status")
    gate.server.follow(status["pid"])
    assert status["old_processes"] == [first]
    assert os.readlink(f"/proc/{status['pid']}/exe") == "/usr/bin/keygate"
    feed.send(b"the rest")
    feed.finish()
    assert stream.body == b"the rest" and "restart" not in calls.read_text()
    assert_swaps(gate, agent, origin)

    (gate.home / "restart.sock").unlink()  # A version from before `keygate restart` has none.
    assert "stopped and started" in configure()
    assert calls.read_text().endswith("try-restart keygate.service\n")
    gate.stop()


def test_other_users_can_read_only_the_public_files_of_the_service(system):
    run(*system.as_unit("ExecStartPre"))
    system.run("keygatectl", "sandbox", "create", "agent")
    nobody = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]
    files = system.run("find", "/var/lib/keygate", "-type", "f").split()
    readable = system.run(*nobody, "find", *files, "-readable").split()
    assert {str(Path(file).parent) for file in readable} == {"/var/lib/keygate/public"}
    assert "only root" in system.run(*nobody, "keygatectl", "status", status=1)
    assert "systemctl" in system.run("keygatectl", "serve", status=2)
    assert "as yourself" in system.run("keygatectl", "--json", "run", "true", status=2)


def test_purging_the_package_keeps_the_keys_and_the_log(system):
    run(*system.as_unit("ExecStartPre"))
    system.run("dpkg", "--remove", "--no-triggers", "keygate")
    assert not (system.root / "usr/bin/keygate").exists()
    assert (system.root / "etc/keygate/keygate.ini").exists()
    assert "Kept /var/lib/keygate" in system.run("dpkg", "--purge", "--no-triggers", "keygate")
    assert not (system.root / "etc/keygate").exists()
    assert (system.root / "var/lib/keygate/store.db").exists()
