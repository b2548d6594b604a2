"""`sandbox`, with the server running and stopped."""

import json
import re
import subprocess
from urllib.parse import urlsplit

import yaml

from harness import API, PATIENCE, TWO_APIS, wait_for
from harness.times import DAY, HOUR, is_about

TRUST = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
         "AWS_CA_BUNDLE"]


def env_of(gate, *flags):
    return json.loads(gate.cli("sandbox", "env", "agent", "--format", "json", *flags).stdout)


def test_the_environment_routes_trusts_and_holds_placeholders(gate):
    agent = gate.launch()
    env, proxy = agent.env, "http://agent:%s@%s:%d" % (agent.token, *gate.address)
    for name in ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"]:
        assert env[name] == env[name.lower()] == proxy
    assert env["NO_PROXY"] == env["no_proxy"]
    assert {"localhost", "127.0.0.1"} <= set(env["NO_PROXY"].split(","))
    assert {env[name] for name in TRUST} == {str(gate.home / "public/bundle.pem")}
    assert env["NODE_EXTRA_CA_CERTS"].startswith(str(gate.home / "public"))
    assert re.fullmatch(r"kg_\w{20,}", env["API"])


def test_with_no_server_the_environment_has_the_policys_address(gate):
    gate.write_policy(API, listen="127.0.0.1:18080")
    assert gate.sandbox().env["HTTPS_PROXY"].endswith("@127.0.0.1:18080")


def test_only_credentials_that_the_profile_can_use_and_that_have_a_secret_are_given(gate):
    gate.write_policy(TWO_APIS + """
        [credential build-cache]
        host = api.test
        [rule cache]
        host = api.test
        credential = build-cache
        [profile default]
        rules = cache, other
    """)
    gate.add_secret("api")
    gate.add_secret("build-cache")
    assert {"API", "OTHER", "BUILD_CACHE"} & gate.sandbox().env.keys() == {"BUILD_CACHE"}


def test_a_secret_added_later_shows_up_in_the_environment(gate, origin):
    gate.serve()
    agent = gate.sandbox()
    key = gate.add_secret()
    agent.env = env_of(gate)
    assert agent.call().status == 200 and origin.saw(key)


def test_repeating_create_gives_the_same_sandbox_and_another_name_shares_nothing(any_gate):
    gate = any_gate
    gate.add_secret()
    first, another = gate.sandbox("agent", "--ttl", "1h"), gate.sandbox("another")
    assert gate.sandbox("agent", "--ttl", "1h").env == first.env == env_of(gate)
    assert another.token != first.token and another.placeholder() != first.placeholder()
    assert len(gate.json("sandbox", "list")) == 2


def test_create_refuses_another_profile_for_a_live_name(any_gate):
    gate = any_gate
    gate.write_policy(API + "[profile strict]\ndefault = deny")
    if gate.server:
        gate.cli("reload")
    gate.sandbox()
    gate.cli("sandbox", "create", "agent", "--profile", "strict", status=1)
    assert gate.listed("sandbox", "agent")["profile"] == "default"


def test_create_refuses_an_unknown_profile_and_names_that_would_break_the_proxy_url(any_gate):
    for arguments in [["a", "--profile", "ghost"], ["a:b"], ["a@b"], ["a b"], ["a\nb"], [""], ["a" * 5000]]:
        done = any_gate.cli("sandbox", "create", *arguments, status=None)
        assert done.returncode in (1, 2) and not done.stdout, arguments
    assert any_gate.json("sandbox", "list") == []


def test_the_shell_format_is_the_default_and_survives_odd_paths(any_gate):
    gate, flags = any_gate, ["--ca-dir", "/it's a $HOME `path`"]
    gate.add_secret()
    script = gate.cli("sandbox", "create", "agent", *flags).stdout
    assert script == gate.cli("sandbox", "env", "agent", "--format", "shell", *flags).stdout
    exported = subprocess.run(["/bin/sh", "-ec", script + "\n/usr/bin/env"], env={}, check=True, text=True,
                              capture_output=True).stdout
    assert env_of(gate, *flags).items() <= dict(line.split("=", 1) for line in exported.splitlines()).items()


def test_the_docker_format_is_an_env_file(any_gate):
    any_gate.add_secret()
    any_gate.sandbox()
    lines = any_gate.cli("sandbox", "env", "agent", "--format", "docker").stdout.splitlines()
    assert dict(line.split("=", 1) for line in lines if not line.startswith("#")) == env_of(any_gate)


def test_the_k8s_format_is_a_small_secret_of_the_variables(any_gate):
    any_gate.add_secret()
    any_gate.sandbox()
    manifest = any_gate.cli("sandbox", "env", "agent", "--format", "k8s").stdout
    secret = yaml.safe_load(manifest)
    assert (secret["kind"], secret["metadata"]["name"]) == ("Secret", "keygate-agent")
    assert secret["stringData"] == env_of(any_gate, "--ca-dir", "/etc/keygate") and len(manifest) < 4096


def test_a_saved_environment_runs_a_command(gate):
    gate.launch()
    folder = gate.folder / "it's saved"
    for _ in range(2):
        assert gate.cli("sandbox", "create", "agent", "--save", folder).stdout == ""
    printed = subprocess.check_output([folder / "with-env", "/usr/bin/env", "A=b c"], env={}, text=True)
    variables = dict(line.split("=", 1) for line in printed.splitlines())
    assert variables.items() >= {"A": "b c", **env_of(gate, "--ca-dir", folder)}.items()
    assert (folder / "bundle.pem").read_bytes() == (gate.home / "public/bundle.pem").read_bytes()
    assert (folder / "with-env").stat().st_mode & 0o077 == 0
    idle = subprocess.run([folder / "with-env"], capture_output=True, text=True)
    assert idle.returncode != 0 and "name the command" in idle.stderr
    for flags in [["relative"], [folder, "--format", "docker"]]:
        assert "--save takes" in gate.cli("sandbox", "create", "other", "--save", *flags, status=2).stderr


def test_a_held_sandbox_lives_as_long_as_its_holder(gate):
    agent = gate.launch()
    assert "ghost" in gate.cli("sandbox", "hold", "ghost", "--ttl", "1h", status=1).stderr
    assert "--ttl" in gate.cli("sandbox", "hold", "agent", status=2).stderr

    def hold(name, ttl):
        return subprocess.Popen(gate.command("sandbox", "hold", name, "--ttl", ttl), env=gate.env,
                                stdout=subprocess.DEVNULL)

    def renewals(name):
        return len(gate.audit.lines(action="sandbox.renew", target=name))

    gate.sandbox("lost")
    holder, loser = hold("agent", "3s"), hold("lost", "1s")
    try:
        wait_for(lambda: renewals("lost"), "the first renewal")
        gate.cli("sandbox", "revoke", "lost")
        wait_for(lambda: renewals("agent") >= 2, "the second renewal")
        assert agent.call().status == 200
        holder.terminate()
        assert (holder.wait(PATIENCE), loser.wait(PATIENCE)) == (0, 1)
    finally:
        holder.kill()
        loser.kill()
    assert gate.listed("sandbox", "agent")["state"] == "revoked"


def test_proxy_host_and_ca_dir_give_the_view_from_inside(gate):
    agent = gate.launch()
    env = env_of(gate, "--proxy-host", "gateway.test", "--ca-dir", "/etc/keygate")
    proxy = urlsplit(env["HTTPS_PROXY"])
    assert (proxy.hostname, proxy.port, proxy.password) == ("gateway.test", gate.address[1], agent.token)
    assert {env[name] for name in TRUST} == {"/etc/keygate/bundle.pem"}
    assert str(gate.home) not in str(env)
    assert env_of(gate, "--proxy-host", "gateway.test:3128")["HTTPS_PROXY"].endswith("@gateway.test:3128")


def test_a_sandbox_lives_a_day_unless_renewed_or_revoked(any_gate):
    gate = any_gate
    gate.sandbox()
    made = gate.listed("sandbox", "agent")
    assert (made["profile"], made["state"]) == ("default", "active") and is_about(made["expires"], DAY)
    gate.cli("sandbox", "renew", "agent", "--ttl", "72h")
    assert is_about(gate.listed("sandbox", "agent")["expires"], 72 * HOUR)
    gate.cli("sandbox", "revoke", "agent")
    assert gate.listed("sandbox", "agent")["state"] == "revoked"
    gate.cli("sandbox", "renew", "agent", "--ttl", "72h", status=1)
    assert gate.cli("sandbox", "env", "agent", status=1).stdout == ""
    assert "revoked" in gate.cli("sandbox", "list").stdout


def test_a_credential_taken_from_a_sandbox_is_not_given_again(any_gate):
    gate = any_gate
    gate.add_secret()
    agent = gate.sandbox()
    gate.cli("sandbox", "revoke", "agent", "--credential", "api")
    assert env_of(gate).get("API") in (None, agent.placeholder())
    assert gate.listed("secret", "api")["sandboxes"] == []
    assert gate.listed("sandbox", "agent")["state"] == "active"


def test_list_counts_requests_and_keeps_the_counts(gate):
    agent = gate.launch()
    assert [agent.get(f"https://{host}.test/").status for host in ["api", "api", "denied"]] == [200, 200, 403]

    def counts():
        entry = gate.listed("sandbox", "agent")
        return entry["allowed"], entry["denied"]

    wait_for(lambda: counts() == (2, 1), "the counts to be reported")
    gate.stop()
    assert counts() == (2, 1)


def test_from_needs_a_ttl_and_may_neither_overlap_nor_include_loopback(any_gate):
    gate = any_gate
    gate.sandbox("vm", "--from", "10.77.0.0/24", "--ttl", "1h")
    for flags in [
        "--from 10.78.0.0/24", "--from 10.77.0.128/25 --ttl 1h", "--from 10.0.0.0/8 --ttl 1h",
        "--from 127.0.0.2/32 --ttl 1h", "--from 64.0.0.0/2 --ttl 1h", "--from ::1/128 --ttl 1h",
        "--from 10.78.0.0/33 --ttl 1h",
    ]:
        done = gate.cli("sandbox", "create", "second", *flags.split(), status=None)
        assert done.returncode in (1, 2), flags
    gate.cli("sandbox", "revoke", "vm")
    gate.sandbox("second", "--from", "10.77.0.128/25", "--ttl", "1h")
