"""`git_ref`, `git_delete` and `git_option`, with real git at both ends and with pushes written by hand."""

import shutil

import pytest

from harness import LAST_CHUNK, PATIENCE, chunk, wait_for
from harness.bodies import PUSH
from harness.codings import pack
from harness.githost import GitHost
from harness.judging import DENIED, NO_RULE, SENT, UNREADABLE, Judge

MIB = 1 << 20
URL = "https://api.test/project.git/git-receive-pack"
ZERO, OLD, NEW = "0" * 40, "1" * 40, "2" * 40
VERSIONS = ["HTTP/1.1", "HTTP/2"]


def pushing(more=""):
    return f"""
        [credential api]
        host = api.test
        git_host = api.test
        git_user = git

        [rule fetch]
        host = api.test
        path = /project.git/info/refs, /project.git/git-upload-pack
        credential = api

        [rule push]
        host = api.test
        method = POST
        path = /project.git/git-receive-pack
        git_ref = refs/heads/agent/*
        credential = api
        {more}
    """


@pytest.fixture
def host(gate, origin, tmp_path):
    made = GitHost(origin, tmp_path / "hosted", gate.add_secret("api"))
    made.start_main()
    yield made
    made.remove()
    shutil.rmtree(tmp_path / "agent-home", ignore_errors=True)


class Clone:
    def __init__(self, agent):
        self.agent = agent
        agent.run("git", "clone", "https://api.test/project.git", "-c", "user.name=Agent",
                  "-c", "user.email=agent@api.test", "-c", "core.compression=0")

    def commit(self, size=100):
        self.agent.run("sh", "-ec", f"""
            cd project
            head -c {size} /dev/urandom > random
            git add random
            git commit --message 'Add {size} bytes'
        """)
        return self.agent.run("git", "-C", "project", "rev-parse", "HEAD").stdout.strip()

    def push(self, *arguments, version="HTTP/2", status=0):
        """Returns what git told its user. git has no deadline of its own."""
        git = ["timeout", str(2 * PATIENCE), "git", "-C", "project", "-c", f"http.version={version}"]
        return self.agent.run(*git, "push", "origin", *arguments, status=status).stderr


def pushes(origin):
    return [request for request in origin.requests if request.path.endswith("/git-receive-pack")]


def packet(text):
    return b"%04x%s" % (len(text.encode()) + 4, text.encode())


def commands(*refs, old=OLD, new=NEW, capabilities="report-status"):
    lines = [f"{old} {new} {ref}" for ref in refs]
    lines[0] += f"\0{capabilities}"
    return b"".join(map(packet, lines)) + b"0000"


def test_git_pushes_to_an_agent_branch_and_nowhere_else(gate, origin, host):
    clone = Clone(gate.launch(pushing()))
    commit = clone.commit()
    clone.push("HEAD:agent/x")
    assert host.refs()["refs/heads/agent/x"] == commit
    line = gate.audit.last(rule="push")
    assert (line["protocol"], line["operation"]) == ("git", ["refs/heads/agent/x"])

    clone.commit()
    refs, sent = host.refs(), len(pushes(origin))
    for version in VERSIONS:
        for refspecs, operation in [
            (["HEAD:main"], {"refs/heads/main"}),
            (["HEAD:agent/x", "HEAD:main"], {"refs/heads/agent/x", "refs/heads/main"}),
            ([":agent/x"], {"delete:refs/heads/agent/x"}),
            (["HEAD:refs/tags/agent/x"], {"refs/tags/agent/x"}),
        ]:
            told = clone.push(*refspecs, version=version, status=1)
            assert told.count("[remote rejected]") == len(refspecs) and "no_rule" in told, told
            assert set(gate.audit.last(decision="deny")["operation"]) == operation
    assert (host.refs(), len(pushes(origin))) == (refs, sent)


def test_git_shows_why_a_large_push_was_refused(gate, origin, host):
    clone = Clone(gate.launch(pushing() + """
        [rule protect-main]
        host = api.test
        git_ref = refs/heads/main
        action = deny
        reason = Open a pull request instead
    """))
    clone.commit(20 * MIB)
    refs = host.refs()
    for version in VERSIONS:
        told = clone.push("HEAD:main", version=version, status=1)
        assert "[remote rejected]" in told and "Open a pull request instead" in told, told
    assert host.refs() == refs
    assert {request.headers.get("Content-Length") for request in pushes(origin)} == {"4"}  # The probes.


def test_a_push_of_100_mb_streams_and_its_probe_uses_nothing_up(release_gate, origin, host):
    clone = Clone(release_gate.launch(pushing("max_uses = 2"), max_inspect="1m"))
    before = release_gate.server.memory("VmHWM")
    for version, size in ("HTTP/2", 100_000_000), ("HTTP/1.1", 5_000_000):
        commit = clone.commit(size)
        clone.push("HEAD:agent/x", version=version)
        assert host.refs()["refs/heads/agent/x"] == commit
        probe, push = pushes(origin)[-2:]
        assert (probe.headers["Content-Length"], push.headers["Transfer-Encoding"]) == ("4", "chunked")
    assert release_gate.server.memory("VmHWM") - before < 10 * MIB
    assert release_gate.audit.lines(decision="deny") == []
    assert "uses_exhausted" in clone.push("HEAD:agent/y", status=1)


def test_deletes_and_push_options_pass_where_the_rule_says_so(gate, origin, host):
    host.git("config", "receive.advertisePushOptions", "true")
    clone = Clone(gate.launch(pushing("git_delete = yes\ngit_option = ci.skip")))
    clone.commit()
    assert "no_rule" in clone.push("-o", "ci.skip", "-o", "merge_request.create", "HEAD:agent/x", status=1)
    clone.push("-o", "ci.skip", "HEAD:agent/x", "HEAD:agent/y")
    clone.push(":agent/x")
    assert "no_rule" in clone.push(":main", status=1)
    assert set(host.refs()) == {"refs/heads/main", "refs/heads/agent/y"}


def test_a_push_may_have_no_option_unless_the_rule_lists_it(gate, host):
    host.git("config", "receive.advertisePushOptions", "true")
    clone = Clone(gate.launch(pushing()))
    clone.commit()
    assert "no_rule" in clone.push("-o", "merge_request.auto_merge", "HEAD:agent/x", status=1)
    assert "git_option" in gate.cli("explain", gate.audit.last(decision="deny")["id"], status=None).stdout
    assert set(host.refs()) == {"refs/heads/main"}
    clone.push("HEAD:agent/x")


def test_a_signed_push_is_judged_by_the_refs_in_its_certificate(gate, origin, host):
    host.git("config", "receive.certNonceSeed", "made-up")
    host.git("config", "receive.advertisePushOptions", "true")
    clone = Clone(gate.launch(pushing("git_option = ci.skip")))
    clone.agent.run("sh", "-ec", """
        ssh-keygen -q -t ed25519 -N '' -f signer
        git -C project config gpg.format ssh
        git -C project config user.signingKey "$PWD/signer"
    """)
    commit = clone.commit()
    clone.push("--signed", "-o", "ci.skip", "HEAD:agent/x", "HEAD:agent/y")
    assert host.refs()["refs/heads/agent/x"] == commit
    assert gate.audit.last(rule="push")["operation"] == ["refs/heads/agent/x", "refs/heads/agent/y"]

    clone.commit()
    refs, sent = host.refs(), len(pushes(origin))
    for arguments, cause in [(["HEAD:agent/x", "HEAD:main"], "refs/heads/main"), ([":agent/y"], "delete:"),
                             (["-o", "merge", "HEAD:agent/x"], "git_option")]:
        told = clone.push("--signed", *arguments, status=1)
        assert "[remote rejected]" in told and cause in told, told
    assert (host.refs(), len(pushes(origin))) == (refs, sent)


def test_git_shows_why_it_may_not_clone(gate, origin):
    told = gate.launch(pushing()).run("git", "clone", "https://api.test/other.git", status=128).stderr
    assert "remote: " in told and "no_rule" in told, told
    assert not origin.requests


def test_pushes_written_by_hand(gate, origin):
    judge = Judge(gate.launch(pushing() + """
        [rule frozen]
        host = api.test
        git_ref = refs/heads/agent/frozen
        action = deny
    """), origin, URL, PUSH)
    ours, main = "refs/heads/agent/x", "refs/heads/main"
    many = [f"refs/heads/agent/{number}" for number in range(1000)]
    judge.expect(SENT, b"0000", commands(ours) + b"PACK", commands(ours, old=ZERO), commands(*many),
                 packet(f"shallow {OLD}\n") + commands(ours), commands(ours, old="1" * 64, new="2" * 64))
    judge.expect(NO_RULE, commands(*many, main), commands(ours, new=ZERO), commands("refs/heads/agent"),
                 commands(ours, old="1" * 64, new="0" * 64), packet(f"shallow {OLD}\n") + commands(main))
    judge.expect(DENIED, commands(ours, "refs/heads/agent/Frozen"))
    judge.expect(UNREADABLE, commands(ours)[:-4], b"zzzz", b"0003", commands(ours, new="2" * 39),
                 packet("push-cert\0report-status") + commands(main))
    for body in b"0000" + commands(main), commands("refs/heads/agent/../main"), commands(f"{ours}\n{main}"):
        assert judge.outcome(body) != SENT, body
    gzipped = {**PUSH, "Content-Encoding": "gzip"}
    judge.expect(SENT, pack("gzip", commands(ours) + b"PACK"), headers=gzipped)
    judge.expect(NO_RULE, pack("gzip", commands(main) + b"PACK"), headers=gzipped)


def test_only_the_commands_are_held(gate, origin):
    connection = gate.launch(pushing()).tunnel()
    connection.send_request("POST", "/project.git/git-receive-pack", {**PUSH, "Transfer-Encoding": "chunked"})
    opening = commands("refs/heads/agent/x") + b"PACK" + bytes(1000)
    for byte in opening:
        connection.send(chunk(bytes([byte])))
    wait_for(lambda: origin.requests and origin.last.body == opening, "the pack to start arriving")
    assert connection.exchange(chunk(b"the rest") + LAST_CHUNK).status == 200
    assert origin.last.body == opening + b"the rest"


def test_only_a_post_is_a_push_or_its_probe(gate, origin):
    agent = gate.launch("[rule push]\nhost = api.test\ngit_ref = refs/heads/agent/*")
    judge = Judge(agent, origin, URL, PUSH)
    bodies = b"0000", commands("refs/heads/agent/x")
    judge.expect(SENT, *bodies)
    for method in "PUT", "DELETE":
        judge.expect(NO_RULE, *bodies, method=method)
