"""The manual pages as groff shows them, and completion as it works at a real prompt."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import wait_for

CHECKOUT = Path(__file__).resolve().parents[2]

# Each loads the completion as an installed one is loaded. Ctrl-T then saves the line and clears it.
START_UP = {
    "bash": ("bash -i", "completions/keygate", r"""
        BASH_COMPLETION_USER_DIR=$PWD
        . /usr/share/bash-completion/bash_completion
        bind -x '"\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE='
        PS1='ready> '
    """),
    "zsh": ("zsh --no-globalrcs -i", "completions/_keygate", r"""
        fpath=($PWD/completions $fpath)
        autoload compinit && compinit -u -D
        save() { print -r -- $BUFFER >>lines; BUFFER= }
        zle -N save && bindkey -e '^T' save
        PS1='ready> '
    """),
}

# Tab is pressed at the bar, and adds what follows it.
COMPLETIONS = [
    "keygate sec|ret",
    "keygate secret ro|tate",
    "keygate --home somewhere sandbox cr|eate",
    "keygate secret add name --exp|ires",
    "keygate status --js|on",
    "keygate status --exp|",
    "keygate log ver|ify",
    "keygate log --fol|low",
    "keygate log --decision tu|nnel",
    "keygate log verify --fi|le",
    "keygate log verify --fol|",
    "keygate presets anth|ropic",
    "keygate explain --ceiling=dr|aft",
    "keygate explain --profile p DEL|ETE",
    "keygate sandbox env agent --format do|cker",
    "keygate diff propo|sed.ini",
    "keygate test proposed.ini propo|sed.ini",
    "keygate check --config propo|sed.ini",
    "keygate check --home fo|lder",
    "keygate secret add propo|",
    "keygate run --env MADE_UP_VAR|IABLE",
    "keygate run --ro folder --r|",
    "keygate run made-up-ag|ent",
    "keygate run --ro folder -- made-up-ag|ent",
    "keygate run -- cat propo|sed.ini",
    "keygate run -- made-up-agent --no-j|",
    "keygate run made-up-agent --no-j|",
]


def rendered(source):
    if not shutil.which("groff"):
        pytest.skip("needs groff")
    done = subprocess.run(["groff", "-man", "-ww", "-Tutf8", "-P-cbou"], input=source, text=True,
                          capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    return " ".join(done.stdout.split())


def test_the_manual_has_all_that_the_help_says_of_every_command(gate):
    manual = rendered(gate.cli("generate", "man").stdout)
    listing = gate.cli("--help").stdout.partition("Options:")[0]
    commands = re.findall(r"^  ([a-z]+(?: [a-z-]+)?) ", listing, re.MULTILINE)
    assert {"init", "run", "log verify"} <= set(commands)
    for command in commands:
        for line in gate.cli(*command.split(), "--help").stdout.splitlines():
            assert " ".join(re.sub(r"^(Usage|Options|Example):|\[OPTIONS]", "", line).split()) in manual


def test_the_policy_page_lists_exactly_the_keys_in_the_policys_tables(gate):
    def keys_in(*patterns):
        sources = "".join(path.read_text() for each in patterns for path in CHECKOUT.glob(f"proxy/{each}"))
        return set(re.findall(r'\{ "(\w+)",\s+KEY_', sources))

    listed = {}
    for section in gate.cli("generate", "keygate.ini.5").stdout.split("\n.SS [")[1:]:
        listed[re.match(r"\w+", section)[0]] = set(re.findall(r"(?m)^\.TP\n\\fB(\w+)", section))
    assert listed.pop("agent") | listed.pop("file") == keys_in("policy/load/agent.c")
    assert listed.pop("preset") | listed.pop("parameter") == keys_in("policy/load/preset.c")
    tables = {path.stem.removeprefix("section_"): keys_in(f"policy/load/{path.name}")
              for path in CHECKOUT.glob("proxy/policy/load/section_*.c")}
    tables["rule"] |= keys_in("policy/conditions/*.c")
    tables["credential"] |= keys_in("keys/types/*.c")
    assert listed == tables


def test_the_other_pages_render_and_their_policy_is_valid(gate):
    assert "keygatectl" in rendered((CHECKOUT / "tools/package/keygatectl.8").read_text())
    page = gate.cli("generate", "keygate.ini.5").stdout
    assert "[rule NAME]" in rendered(page)
    example = re.search(r"\.EX\n(.*)\.EE", page, re.DOTALL)[1]
    gate.policy_file.write_text(example.replace(r"\-", "-"))
    gate.cli("check", "--strict")


@pytest.mark.parametrize("name", ["commands.md", "policy.md", "presets.md", "refusals.md"])
def test_the_committed_reference_is_what_the_program_generates(gate, name):
    is_current = (CHECKOUT / "docs" / name).read_text() == gate.cli("generate", name).stdout
    assert is_current, f"stale; run: keygate generate {name} > docs/{name}"


def test_generate_names_what_it_can_print(gate):
    assert "man, bash or zsh" in gate.cli("generate", "fish", status=2).stderr


def type_at_prompt(command, folder, lines):
    """Returns what Tab made of each line."""
    ours, theirs = pty.openpty()
    saved, screen = folder / "lines", bytearray()
    saved.touch()

    def drain():
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return screen

    env = {"PATH": f"{folder}/folder:/usr/bin:/bin", "HOME": str(folder), "TERM": "vt100",
           "MADE_UP_VARIABLE": "1"}
    shell = subprocess.Popen(["setsid", "--ctty", *command.split()], cwd=folder, env=env, stdin=theirs,
                             stdout=theirs, stderr=theirs)
    try:
        wait_for(lambda: b"ready> " in drain(), "the prompt")
        os.write(ours, "".join(f"{line}\t\x14" for line in lines).encode())
        wait_for(lambda: drain() and saved.read_text().count("\n") == len(lines), "every completion")
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)
    return saved.read_text().splitlines()


@pytest.mark.parametrize("shell", START_UP)
def test_tab_completes_commands_options_presets_files_and_programs(gate, shell):
    if not shutil.which("zsh" if shell == "zsh" else "/usr/share/bash-completion/bash_completion", os.F_OK):
        pytest.skip("needs zsh and bash-completion")
    command, completion, start_up = START_UP[shell]
    files = {f".{shell}rc": start_up, completion: gate.cli("generate", shell).stdout, "proposed.ini": "",
             "font.txt": "", "folder/made-up-agent": ""}
    for name, text in files.items():
        (gate.folder / name).parent.mkdir(exist_ok=True)
        (gate.folder / name).write_text(text)
    (gate.folder / "folder/made-up-agent").chmod(0o755)

    lines = type_at_prompt(command, gate.folder, [each.partition("|")[0] for each in COMPLETIONS])
    assert [line.rstrip(" =/") for line in lines] == [each.replace("|", "") for each in COMPLETIONS]
