"""How a run begins and ends: its server, its sandbox, its name and its summary."""

import json
import re
import signal

from harness import Agent, api_with, wait_for
from harness.rules import profile, rule

CALENDAR = ("[credential api]\nhost = api.test\n"
            + rule("events", "credential = api", "method = GET", "path = /events")
            + rule("drafts", "credential = api", "method = POST", "path = /drafts", "effect = draft")
            + rule("send", "credential = api", "method = POST", "path = /drafts/*/send"))


def state_of(laptop, name):
    return laptop.listed("sandbox", name)["state"]


def test_a_draft_ceiling_outlasts_a_crash_and_revoking_the_key_ends_the_reading(laptop, origin):
    laptop.open(CALENDAR)
    origin.on("/events", lambda request: request.reply("Dentist at nine"))
    read = 'curl -sS -H "Authorization: Bearer $API" https://api.test/events'
    with laptop.jail("--ceiling", "draft") as assistant:
        assert assistant.sh(read) == "Dentist at nine"
        assert assistant.call("/drafts", "-d 'Lunch at one?'") == "200"
        assert origin.last.body == b"Lunch at one?" and origin.last.holds(laptop.keys["api"])
        assert assistant.call("/drafts/1/send", "-X POST") == "403 above_ceiling"

        laptop.kill()
        assistant.fails(read)
        assert not laptop.json("status", status=None)["running"]
        laptop.serve()
        wait_for(lambda: assistant.attempt(read) == (0, "Dentist at nine"), "run to rejoin the server")
        assert assistant.call("/drafts/1/send", "-X POST") == "403 above_ceiling"

        laptop.cli("secret", "revoke", "api")
        assert assistant.call("/events") == "403 credential_revoked"
    assert origin.targets == ["/events", "/drafts", "/events"]
    assert "since the server last started" in assistant.messages
    assert laptop.explain("POST", "https://api.test/drafts/1/send")["rule"] == "send"


def test_runs_start_one_server_between_them_and_it_stays(laptop):
    laptop.add_secret()
    jails = [laptop.jail() for _ in range(3)]
    assert [jail.call() for jail in jails] == ["200"] * 3
    [pid] = re.findall(r"started a server.*process (\d+)", "".join(jail.end() for jail in jails))
    assert "started a server" not in laptop.run("--", "true").stderr
    assert laptop.json("status")["pid"] == int(pid)
    assert "listening on" in (laptop.home / "serve.log").read_text()


def test_a_server_that_cannot_start_is_explained_and_nothing_runs(laptop):
    laptop.write_policy(rule("typo", "methd = GET"))
    refused = laptop.run("--", "echo", "ran", status=2)
    assert refused.stdout == "" and "methd" in refused.stderr


def test_the_sandbox_and_its_processes_end_with_the_command(laptop):
    laptop.open()
    with laptop.jail() as jail:
        name = jail.sh("setsid sleep 600 & echo $KEYGATE_SANDBOX")
        assert re.fullmatch("run-[0-9a-f]+", name) and name in laptop.cli("sandbox", "list").stdout
    assert state_of(laptop, name) == "ended" and name not in laptop.cli("sandbox", "list").stdout
    actions = [line["action"] for line in laptop.audit.lines(event="admin", target=name)]
    assert (actions[0], actions[-1]) == ("sandbox.create", "sandbox.end")


def test_killing_run_ends_the_sandbox_its_processes_and_its_streams(laptop, origin):
    laptop.open()
    feed = origin.feed()
    jail = laptop.jail("--name", "agent")
    jail.send("trap '' HUP TERM; setsid sleep 600 & curl -sSN https://api.test/events")
    feed.wait_until_open(1)
    jail.process.kill()
    jail.end(status=-signal.SIGKILL)
    feed.wait_until_open(0)
    wait_for(lambda: state_of(laptop, "agent") == "ended", "the sandbox to end")
    laptop.run("--name", "agent", "--", "true")


def test_a_run_that_was_killed_along_with_the_server_stays_ended(laptop):
    laptop.open()
    jail = laptop.jail("--no-jail", "--name", "agent")
    copy = Agent(laptop, "agent", jail.variables())
    laptop.kill()
    jail.process.kill()
    jail.end(status=-signal.SIGKILL)
    laptop.serve()
    assert copy.call().refusal == (403, "sandbox_expired")


def test_the_summary_counts_requests_and_its_commands_explain_a_refusal(laptop):
    laptop.open(CALENDAR + rule("telemetry", "action = deny", "quiet = yes", host="other.test")
                + profile("default", "default = deny")
                + profile("assistant", "rules = events, send, telemetry"))
    with laptop.jail("--profile", "assistant", "--ceiling", "draft") as jail:
        jail.curl("https://other.test/")
        assert [jail.call("/events"), jail.call("/events")] == ["200", "200"]
        assert jail.call("\"/drafts/it's;\\$HOME/send\"", "-X POST") == "403 above_ceiling"
        jail.curl("https://denied.test/?token=private")
    assert "2 allowed, 2 blocked" in jail.messages
    assert re.search(r"allowed +2 +api.test", jail.messages)
    assert re.search(r"blocked +1 +GET https://denied.test/ +no_rule", jail.messages)
    assert "other.test" not in jail.messages and "private" not in jail.messages

    why, log = (re.search(f"keygate {word} .*", jail.messages)[0] for word in ["explain", "log"])
    explained = laptop.outside(why, status=1)
    assert "above_ceiling" in explained and "/drafts/it's;$HOME/send" in explained
    assert "denied.test" in laptop.outside(log)


def test_allow_is_not_suggested_for_a_request_that_fails_a_condition(laptop):
    laptop.open(api_with(rule="header = x-team in blue"))
    done = laptop.run("--", "curl", "-s", "-H", "X-Team: red", "https://api.test/")
    assert "no_rule" in done.stdout and "keygate allow" not in done.stdout + done.stderr
    assert "Fix:  change that rule" in done.stderr


def test_the_summary_stays_short_and_is_one_line_of_json_on_request(laptop):
    laptop.open()
    done = laptop.run("--json", "--", "sh", "-c", "curl -s 'http://denied.test/[1-20]'; exit 3", status=3)
    summary = json.loads(done.stderr)
    assert (summary["status"], summary["allowed"]["total"], summary["refused"]["total"]) == (3, 0, 20)
    assert [row["what"] for row in summary["refused"]["first"]] == [
        f"GET http://denied.test/{number}" for number in range(20, 12, -1)]


def test_a_name_keeps_the_home_and_the_sandbox_for_one_run_at_a_time(laptop):
    laptop.open()
    with laptop.jail("--name", "agent", "--ceiling", "read") as first:
        placeholder = first.sh("echo dark > ~/.theme; echo $API")
        assert first.call(flags="-X POST") == "403 above_ceiling"
        assert "running already" in laptop.run("--name", "agent", "--", "true", status=1).stderr
    assert not (laptop.folder / ".theme").exists()
    laptop.run("--name", "another", "--", "sh", "-c", "test ! -e ~/.theme")

    with laptop.jail("--name", "agent") as second:
        assert second.sh("cat ~/.theme; echo $API").split() == ["dark", placeholder]
        assert second.call(flags="-X POST") == "200"
        laptop.cli("sandbox", "revoke", "agent")
        assert second.call() == "403 sandbox_revoked"
    with laptop.jail("--name", "agent") as third:
        assert third.sh("cat ~/.theme") == "dark"
        assert (third.call(), third.call(key=placeholder)[:3]) == ("200", "403")
    laptop.run("--name", "../agent", "--", "true", status=2)


def test_a_new_run_neither_lifts_a_pause_nor_restores_uses(laptop):
    laptop.open(api_with(rule="max_uses = 1"))
    with laptop.jail("--name", "agent") as jail:
        assert jail.call() == "200"
        laptop.cli("pause", "agent")
    with laptop.jail("--name", "agent") as jail:
        assert jail.call() == "403 paused"
        laptop.cli("resume", "agent")
        assert jail.call() == "403 uses_exhausted"
    assert "is paused" in jail.messages


def test_access_ends_at_the_ttl_while_the_command_goes_on(laptop):
    laptop.open()
    with laptop.jail("--ttl", "1s") as jail:
        wait_for(lambda: jail.call() == "403 sandbox_expired", "the sandbox to expire")


def test_where_no_jail_can_be_made_it_says_why_and_runs_nothing(laptop):
    laptop.open()
    command = [laptop.program, "run", "--", "/bin/echo", "ran"]
    # The limit is set in a user namespace made for this command, and holds only there.
    no_namespaces = ["unshare", "-r", "sh", "-ec", 'echo 0 > /proc/sys/user/max_user_namespaces; "$@"', "sh"]
    for setting, remedy in [(["env", f"PATH={laptop.program.parent}"], "install bubblewrap"),
                            (no_namespaces, "sysctl user.max_user_namespaces|AppArmor")]:
        refused = laptop.execute(setting + command, status=1)
        assert refused.stdout == "" and re.search(remedy, refused.stderr) and "--no-jail" in refused.stderr
    assert all(sandbox["state"] == "ended" for sandbox in laptop.json("sandbox", "list"))


def test_no_jail_sets_only_the_environment_and_warns(laptop, origin):
    laptop.open()
    laptop.env["GITHUB_TOKEN"] = laptop.new_key()
    decoy = laptop.write(".aws/credentials")
    with laptop.jail("--no-jail", "--name", "agent") as unjailed:
        copy = Agent(laptop, "agent", unjailed.variables())
        assert copy.env["HOME"] == str(laptop.folder) and "GITHUB_TOKEN" not in copy.env
        assert unjailed.can_read(decoy)
        assert unjailed.call() == "200" and origin.last.holds(laptop.keys["api"])
        origin.feed()
        stream = copy.listen()
    assert "warning: with --no-jail" in unjailed.messages and "2 allowed" in unjailed.messages
    assert stream.ends_with_error() and copy.call().refusal == (403, "sandbox_expired")
    laptop.run("--no-jail", "--", "sh", "-c", "exit 42", status=42)
    laptop.run("--no-jail", "--ro", ".", "--", "true", status=2)


def test_a_name_that_only_looks_made_up_is_listed_after_its_run(laptop):
    laptop.open()
    laptop.run("--name", "run-production", "--", "true")
    laptop.run("--", "true")
    assert re.findall(r"run-\w+", laptop.cli("sandbox", "list").stdout) == ["run-production"]


def test_the_summary_explains_a_refusal_under_a_profile_with_variables(laptop):
    laptop.open(api_with("", "path = /{team}/{app}"))
    with laptop.jail("--set", "team=a", "--set", "app=b") as jail:
        assert jail.call("/a/c").startswith("403")
    explained = laptop.outside(re.search("keygate explain .*", jail.messages)[0], status=1)
    assert explained.startswith("deny (no_rule)") and "its profile has variables" in explained
