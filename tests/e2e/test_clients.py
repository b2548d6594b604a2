"""Unmodified clients, given nothing but the environment that `sandbox create` prints."""

import os
import shutil
import sys

import pytest

from harness import API, OPEN, api_with, basic
from harness.githost import GitHost

MIB = 1 << 20
CURL = "curl --silent --show-error"
SOCKS5 = '--proxy "socks5h://${HTTPS_PROXY#http://}"'


@pytest.mark.parametrize("proxy", ["", SOCKS5], ids=["connect", "socks5"])
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl_gets_its_key_swapped(gate, origin, version, proxy):
    curl = f"{CURL} --fail --http{version} {proxy} --write-out ' %{{http_version}}'"
    done = gate.launch().run("sh", "-c", f'{curl} -H "Authorization: Bearer $API" https://api.test/v1')
    assert done.stdout == f"ok {version}"
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"


def test_curl_can_read_why_it_was_refused(gate):
    done = gate.launch().run("sh", "-c", f"{CURL} --fail-with-body https://denied.test/", status=22)
    assert "no_rule" in done.stdout


def test_curl_uses_the_proxy_for_plain_http(gate, origin):
    assert gate.launch(OPEN).run("sh", "-c", f"{CURL} --fail http://api.test/plain").stdout == "ok"
    assert (origin.last.target, origin.last.tls) == ("/plain", False)


def test_curl_uploads_a_file_after_expect_continue(gate, origin, tmp_path):
    content = os.urandom(3 * MIB)
    (tmp_path / "upload").write_bytes(content)
    gate.launch().run("sh", "-c", f'{CURL} --fail -u "me:$API" -T ../upload https://api.test/')
    assert origin.last.headers["Authorization"] == basic("me", gate.keys["api"])
    assert origin.last.body == content


def test_curl_fails_when_its_download_is_revoked(gate, origin):
    def revoke_half_way(request):
        request.send(b"HTTP/1.1 200 OK\r\n\r\nthe first half")
        gate.cli("secret", "revoke", "api")

    origin.on("/download", revoke_half_way)
    command = f'{CURL} --fail -H "Authorization: Bearer $API" https://api.test/download'
    assert gate.launch().run("sh", "-c", command, status=None).returncode != 0
    assert gate.audit.response_to(path="/download")["end"] == "cut"


def test_wget_gets_its_key_swapped(gate, origin):
    wget = "wget --no-verbose --output-document -"
    done = gate.launch().run("sh", "-c", f'{wget} --header "Authorization: Bearer $API" https://api.test/v1')
    assert done.stdout == "ok"
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"


def test_gh_gets_its_key_swapped(gate, origin):
    json = {"Content-Type": "application/json"}
    origin.on("/api/v3/user", lambda request: request.reply('{"login": "agent"}', headers=json))
    agent = gate.launch(api_with("env = GH_ENTERPRISE_TOKEN"))
    quiet = ["env", "GH_NO_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false"]
    done = agent.run(*quiet, "gh", "api", "--hostname", "api.test", "user", "--jq", ".login")
    assert done.stdout == "agent\n"
    assert origin.last.headers["Authorization"] == f"token {gate.keys['api']}"


def test_python_requests_gets_its_key_swapped_on_a_kept_connection(gate, origin):
    done = gate.launch().run(sys.executable, "-c", """if True:
        import os, requests
        session = requests.Session()
        session.headers["Authorization"] = "Bearer " + os.environ["API"]
        print(session.get("https://api.test/a").text)
        print(session.post("https://api.test/b", json={"n": 1}).text)
        print(session.post("https://api.test/c", data=iter([b"one", b"two"])).text)
        print(requests.get("https://denied.test/").json()["code"])
    """)
    assert done.stdout.split() == ["ok", "ok", "ok", "no_rule"]
    assert [request.body for request in origin.requests] == [b"", b'{"n": 1}', b"onetwo"]
    assert {request.headers["Authorization"] for request in origin.requests} == {f"Bearer {gate.keys['api']}"}


def test_python_urllib_gets_its_key_swapped(gate, origin):
    done = gate.launch().run(sys.executable, "-c", """if True:
        import os, urllib.request as http
        request = http.Request("https://api.test/", headers={"Authorization": "Bearer " + os.environ["API"]})
        print(http.urlopen(request).read().decode())
    """)
    assert done.stdout == "ok\n"
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"


@pytest.fixture
def git_host(gate, origin, tmp_path):
    host = GitHost(origin, tmp_path / "hosted", gate.add_secret("api"))
    yield host
    host.remove()
    shutil.rmtree(tmp_path / "agent-home", ignore_errors=True)


def test_git_pushes_and_clones_large_files(gate, origin, git_host, thorough):
    agent = gate.launch(API)
    large, smaller = (100, 50) if thorough else (20, 10)
    done = agent.run("sh", "-ec", f"""
        git config --global user.name Agent
        git config --global user.email agent@api.test
        git config --global core.compression 0
        git config --global core.bigFileThreshold 1m
        git clone --quiet "https://git:$API@api.test/project.git" first
        cd first
        for megabytes in {large} {smaller}; do
            head -c "${{megabytes}}000000" /dev/urandom > "random-$megabytes"
            git add .
            git commit --quiet -m "Add $megabytes MB"
            git push --quiet origin HEAD:main
        done
        git clone --quiet "https://git:$API@api.test/project.git" ../second
        cmp random-{large} ../second/random-{large}
        cmp random-{smaller} ../second/random-{smaller}
        git rev-parse HEAD
    """)
    assert done.stdout == git_host.git("rev-parse", "main")
    assert any(request.headers.get("Transfer-Encoding") == "chunked" for request in origin.requests)
    assert gate.audit.lines(decision="deny") == []
