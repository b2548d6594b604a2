"""The log reaches a collector through rsyslog, with the files of conf/deploy/rsyslog."""

import gzip
import os
import shutil
import subprocess

import pytest

from harness import API, PATIENCE, wait_for
from harness.laptop import IS_ROOT, UID
from harness.manual import CHECKOUT
from harness.postgres import reserve_port

LONGEST_LINE = 512 * 1024
SHIPPER = UID + 1 if IS_ROOT else UID
AS_SHIPPER = ["setpriv", f"--reuid={SHIPPER}", f"--regid={SHIPPER}", "--clear-groups"] if IS_ROOT else []


def system_program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin") or pytest.skip(f"needs {name}")


def mode(path):
    return path.stat().st_mode & 0o7777


class Rsyslog:
    """One of the recipe's two ends, run as the shipper's user."""

    def __init__(self, folder, name, replacements):
        text = (CHECKOUT / f"conf/deploy/rsyslog/{name}.conf").read_text()
        for theirs, ours in replacements.items():
            assert theirs in text
            text = text.replace(theirs, str(ours))
        self.settings, self.process = folder / f"{name}.conf", None
        self.syslog = folder / f"{name}.syslog"  # Stands for the machine's other logs.
        self.settings.write_text(f'global(workDirectory="{folder}" processInternalMessages="on")\n{text}'
                                 f"*.* {self.syslog}\n")

    def start(self):
        self.process = subprocess.Popen(
            [*AS_SHIPPER, system_program("rsyslogd"), "-n", "-iNONE", "-f", self.settings], cwd="/")

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(PATIENCE)


@pytest.fixture
def node(laptop):
    """A server under the unit's umask, with its log in a folder such as the manual has you make."""
    logs = laptop.disk / "logs"
    logs.mkdir()
    if IS_ROOT:
        os.chown(logs, UID, SHIPPER)
    logs.chmod(0o2750)
    laptop.audit.path = logs / "audit.jsonl"
    for folder in [laptop.home, *laptop.home.parents]:
        if folder.is_relative_to(laptop.disk):
            folder.chmod(0o711)
    usual = os.umask(0o077)
    try:
        laptop.write_policy(API, audit=laptop.audit.path, audit_group_read="yes")
        laptop.serve()
    finally:
        os.umask(usual)
    laptop.add_secret()
    return laptop


@pytest.fixture
def ends(node, authority):
    folder = node.disk / "rsyslog"
    folder.mkdir()
    shutil.copy(authority.root_file, folder / "ca.pem")
    *chain, key = authority.client("a.nodes.example.com")
    (folder / "node.pem").write_text("".join(chain))
    (folder / "node.key").write_text(key)
    for name in ["collector.pem", "collector.key"]:
        shutil.copy(authority.mint(("collector.example.com",), 30) if name.endswith("pem")
                    else folder / "collector.pem", folder / name)
    for path in [folder, *folder.iterdir()] if IS_ROOT else []:
        os.chown(path, SHIPPER, SHIPPER)
    with reserve_port() as reserved:
        common = {"/etc/rsyslog.d": folder, "2514": reserved.getsockname()[1]}
        shipper = Rsyslog(folder, "node", {**common, "/var/log/keygate": node.audit.path.parent,
                                           'target="collector.example.com"': 'target="127.0.0.1"'})
        collector = Rsyslog(folder, "collector", {**common, "0.0.0.0": "127.0.0.1", "/var/log": folder})
        yield shipper, collector, folder / "keygate-fleet.jsonl"
        shipper.stop()
        collector.stop()


def rotate(node):
    """With the package's settings for logrotate."""
    text = (CHECKOUT / "conf/keygate.logrotate").read_text().replace("su keygate keygate", "")
    text = text.replace("/var/lib/keygate", str(node.home))
    text = text.replace("/var/log/keygate", str(node.audit.path.parent))
    settings = node.write("logrotate.conf", text)
    node.execute([system_program("logrotate"), "--force", "--state", node.folder / "rotated", settings])


def written(node):
    files = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
             for path in node.audit.path.parent.iterdir()]
    return {line for text in files for line in text.splitlines(keepends=True)}


def test_every_line_arrives_byte_for_byte(node, ends):
    shipper, collector, copy = ends
    agent = node.sandbox()

    def log_more():
        assert agent.call(path="/a%20b/" + "x" * 15000).status == 200
        node.audit.response_to()
        agent.connect().request("GET", "http://denied.test/\xc3\xa9" + "\x7f" * 15000, agent.login)

    def wait_for_all():
        def arrived():
            return set(copy.read_bytes().splitlines(keepends=True)) if copy.exists() else set()

        wait_for(lambda: arrived() == written(node),
                 lambda: [line[:200] for line in arrived() ^ written(node)])

    # While there is no collector, other logs go on, and a restart loses nothing.
    log_more()
    shipper.start()
    wait_for(lambda: shipper.syslog.exists() and "suspended" in shipper.syslog.read_text(), "the complaint")
    shipper.stop()
    shipper.start()
    log_more()
    collector.start()
    wait_for_all()

    log_more()
    rotate(node)
    log_more()
    wait_for_all()

    shipper.stop()
    log_more()
    rotate(node)
    log_more()
    node.stop()
    shipper.start()
    wait_for_all()

    assert max(map(len, written(node))) > 15000
    assert {path.name: (mode(path), path.stat().st_gid) for path in node.audit.path.parent.iterdir()} == {
        f"audit.jsonl{end}": (0o640, copy.stat().st_gid) for end in ["", ".1", ".2.gz"]}
    saved = node.write("saved.jsonl", copy.read_text())
    [checked] = node.json("log", "verify", "--shipped", "--file", saved)["nodes"]
    assert (checked["result"], checked["lines"]) == ("intact", len(written(node)))

    node.tampered = True
    with node.audit.path.open("a") as log:
        log.write('{"time":"' + "\u00e9 " * (LONGEST_LINE // 3 - 4) + '"}\n')
    wait_for_all()


def test_the_shipper_can_read_the_log_and_nothing_more(node):
    def may(flag, path):
        return subprocess.run([*AS_SHIPPER, "test", flag, path], cwd="/").returncode == 0

    private = [path for path in node.home.iterdir() if path.name != "public"]
    assert mode(node.audit.path) == 0o640 and private and not any(mode(path) & 0o077 for path in private)
    if IS_ROOT:
        assert may("-r", node.audit.path)
        assert not may("-w", node.audit.path) and not may("-w", node.audit.path.parent)
        assert not any(may("-r", path) for path in private)


def test_the_log_is_private_unless_the_policy_says_otherwise(gate):
    gate.home.chmod(0o2750)
    agent = gate.launch()
    for number, (setting, wanted) in enumerate([("no", 0o600), ("yes", 0o640), ("no", 0o600)]):
        gate.reload(API, audit_group_read=setting)
        gate.audit.path.rename(f"{gate.audit.path}.{number}")
        assert agent.call().status == 200
        gate.audit.response_to()
        assert mode(gate.audit.path) == wanted
