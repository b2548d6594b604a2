"""The manual's Markdown, and a reader who types a section's commands in order."""

import dataclasses
import functools
import re
import shlex
from pathlib import Path

from .ports import closed_port

CHECKOUT = Path(__file__).resolve().parents[3]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
TOP_HEADING = re.compile(r"^##? (.*)", re.MULTILINE)
SECTION = re.compile(r"^\[(.+)\]\n((?:(?!\[).*\n)*)", re.MULTILINE)

# A command that starts with anything else is never typed, so an edit cannot make the test run `sudo`.
PROGRAMS = {"keygate", "curl", "git", "openssl", "export", ".", "cat", "cp", "echo", "mv", "printenv", "rm",
            '"$EDITOR"', "./enrol"}


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def last_anchor(headings, text):
    return anchor(headings.findall(FENCE.sub("", text))[-1])


@dataclasses.dataclass
class Block:
    page: str
    section: str  # The anchor of the nearest heading above it of level 1 or 2.
    heading: str  # The same, of any level.
    language: str
    text: str


@dataclasses.dataclass
class Command:
    page: str
    section: str
    text: str
    output: str | None  # Only a `console` block shows it.


class Page:
    def __init__(self, name):
        self.name, self.path = name, CHECKOUT / name
        text = self.path.read_text()
        self.prose = FENCE.sub("", text)
        self.anchors = [anchor(heading) for heading in HEADING.findall(self.prose)]
        self.spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]
        self.links = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]+`", "", self.prose))
        self.blocks = [
            Block(name, last_anchor(TOP_HEADING, text[:fence.start()]),
                  last_anchor(HEADING, text[:fence.start()]), fence[2],
                  re.sub(f"(?m)^{fence[1]}", "", fence[3]))
            for fence in FENCE.finditer(text)]

    def block(self, language, heading=None):
        """The text of the first such block."""
        return next(block.text for block in self.blocks
                    if block.language == language and heading in (None, block.heading))

    def table(self, first_heading):
        """The rows of the table whose head starts so, as lists of cells."""
        rows = self.prose.partition(f"\n| {first_heading} |")[2].partition("\n\n")[0].splitlines()[2:]
        assert rows, f"{self.name} has no table of {first_heading}"
        return [row.strip("| ").split(" | ") for row in rows]

    @functools.cached_property
    def commands(self):
        """A block that starts with #! is a file to save, and has none."""
        found = []
        for block in self.blocks:
            if block.language == "console":
                assert block.text.startswith("$ "), f"{self.name}: {block.text}"
                for step in re.split(r"(?m)^\$ ", block.text)[1:]:
                    found.append(Command(self.name, block.section, *step.split("\n", 1)))
            elif block.language == "sh" and not block.text.startswith("#!"):
                lines = re.split(r"(?<!\\)\n", block.text)
                found += [Command(self.name, block.section, line, None) for line in lines if line]
        return found


DOCS = sorted(str(path.relative_to(CHECKOUT)) for path in CHECKOUT.glob("docs/**/*.md"))
PAGES = {name: Page(name) for name in ["README.md", "certs/README.md", *DOCS]}

CHAPTERS = [name for name in DOCS if name.startswith("docs/guide/")]
(START, JAIL, RULES, CONDITIONS, KEYS, APPROVALS, CONTAINERS, AUDIT_LOG, SERVER, SCALE, BUDGETS, ROLLOUT,
 IDENTITY, LAPTOPS, KUBERNETES) = CHAPTERS


def sections(policy):
    return dict(SECTION.findall(policy))


def steady(output):
    """Without the ids that differ from run to run."""
    return re.sub(r"\b([0-9a-f]{16}|run-[0-9a-f]+)\b", "ID", "\n".join(map(str.rstrip, output.splitlines())))


class Reader:
    """Types `commands` into bash as the laptop's user. What one exports holds for the next.

    `stand_ins` maps text on the page, such as an id or a port, to this test's own. A URL must be one of those
    or have a host in `laptop.hosts`, and a client with no sandbox is given a proxy that takes no connection.
    """

    def __init__(self, laptop, origin, page, commands):
        self.laptop, self.origin, self.page, self.left = laptop, origin, page, list(commands)
        self.folder, self.stand_ins = laptop.project, {}
        self._nowhere = closed_port()
        self._saved = laptop.write("exported", "")
        self.env = dict(laptop.env, NO_PROXY="127.0.0.1")
        self.env["ALL_PROXY"] = "http://%s:%d" % self._nowhere.getsockname()

    def close(self):
        self._nowhere.close()

    def pin(self, *hosts):
        self.laptop.hosts.update(dict.fromkeys(hosts, self.origin.address))

    def localised(self, policy):
        """The policy with the test's own ports, resolver, roots and hosts."""
        parts = sections(policy)
        settings = dict(re.findall(r"(?m)^(\w+) = (.*)", parts.pop("proxy", ""))) | self.laptop.settings
        for name, pairs in [("proxy", settings), ("hosts", self.laptop.hosts)]:
            parts[name] = "".join(f"{key} = {value}\n" for key, value in pairs.items())
        return "".join(f"[{name}]\n{lines}" for name, lines in parts.items())

    def adopt(self, policy, *keys):
        """Puts a policy in force, and stores a made-up key for each of `keys`."""
        self.laptop.policy_file.write_text(self.localised(policy))
        if self.laptop.server:
            self.laptop.cli("reload")
        self.laptop.serve()
        for name in keys:
            self.laptop.add_secret(name)

    def save(self, name, text, mode=0o644):
        return self.laptop.write(self.folder / name, text, mode)

    def program(self, name, script):
        """Puts a shell script on the PATH."""
        return self.laptop.write(self.laptop.program.parent / name, f"#!/bin/sh\n{script}\n", 0o755)

    def reach(self, start):
        """Types every command before the one that starts so."""
        assert any(each.text.startswith(start) for each in self.left), f"no command is left like {start}"
        while not self.left[0].text.startswith(start):
            self._type(self.left.pop(0))

    def type(self, start, **options):
        """Types every command up to that one, which gets the options. Returns what it printed."""
        self.reach(start)
        return self._type(self.left.pop(0), **options)

    def take(self, start):
        """For a command that waits: its words, for the test to start."""
        self.reach(start)
        return shlex.split(self.left.pop(0).text, comments=True)

    def finish(self):
        while self.left:
            self._type(self.left.pop(0))

    def _type(self, command, stdin="", status=0):
        text = command.text
        assert text.split()[0] in PROGRAMS, f"neither safe to type nor listed: {text}"
        for theirs, ours in self.stand_ins.items():
            text = text.replace(theirs, ours)
        known = {*self.laptop.hosts, "keygate", "keygate.internal",
                 *(ours.removeprefix("http://") for ours in self.stand_ins.values())}
        hosts = re.findall(r"://([\w.:-]+)", " ".join(shlex.split(text, comments=True)))
        assert set(hosts) <= known, f"not the test's own address: {text}"

        script = f"trap 'env -0 >{self._saved}' EXIT; exec 2>&1\n{text}"
        usual, self.laptop.env = self.laptop.env, self.env
        try:
            done = self.laptop.execute(["bash", "-c", script], cwd=self.folder, stdin=stdin, status=None)
        finally:
            self.laptop.env = usual
        self.env = dict(pair.split("=", 1) for pair in self._saved.read_text().split("\0") if pair)
        assert done.returncode == status, f"$ {text}\n{done.stdout}"
        if command.output is not None:
            assert steady(done.stdout) == steady(command.output), f"$ {text}\n{done.stdout}"
        return done.stdout
