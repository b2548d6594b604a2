"""Which variables reach the command, and what `run` says about keys that it comes across."""

import re

from harness import API
from harness.rules import profile


def test_only_the_allowlist_what_was_asked_for_and_the_sandboxs_variables_pass(laptop):
    laptop.open(API + profile("default", "rules = api", "set = MODE=careful"))
    kept = {"TERM": "xterm", "LANG": "C.UTF-8", "LC_TIME": "C", "TZ": "UTC", "ASKED": "for"}
    keys = {"AWS_SECRET_ACCESS_KEY": laptop.new_key(), "GITHUB_TOKEN": laptop.new_key(),
            "DATABASE_URL": f"postgres://app:{laptop.new_key()}@db.test/app", "API": laptop.keys["api"]}
    laptop.env.update(kept, **keys, COLOUR="blue", SSH_AUTH_SOCK="/nowhere", HTTPS_PROXY="http://old.test")
    with laptop.jail("--name", "agent", "--env", "ASKED", "--env", "SET=a=b c", "--env", "UNSET",
                     "--env", "HTTPS_PROXY") as jail:
        inside = jail.variables()
        # The teardown looks for the keys in this, as in all output.
        jail.sh("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true")

    assert {**kept, "SET": "a=b c", "MODE": "careful", "KEYGATE_SANDBOX": "agent"}.items() <= inside.items()
    assert inside["API"].startswith("kg_") and inside["HTTPS_PROXY"] == "http://127.0.0.1:3128"
    assert inside.keys() & laptop.env.keys() == {*kept, "PATH", "HOME", "API", "HTTPS_PROXY"}
    assert set(re.search("look like keys.*: (.*)", jail.messages)[1].split(", ")) == set(keys)
    assert "UNSET is not set" in jail.messages and "sets HTTPS_PROXY itself" in jail.messages
    assert laptop.sandbox("plain").env["MODE"] == "careful"


def test_a_stored_key_is_not_passed_on_even_when_asked_for(laptop):
    laptop.open()
    laptop.env["MINE"] = f"Bearer {laptop.keys['api']}"
    for mode in [[], ["--no-jail"]]:
        refused = laptop.run(*mode, "--env", "MINE", "--", "echo", "ran", status=1)
        assert refused.stdout == "" and "MINE holds the stored key 'api'" in refused.stderr
