"""The manual, read from its Markdown: links lead somewhere, and policies load and decide as it says."""

import functools
import re

import pytest

from harness import geo
from harness.manual import CHAPTERS, CHECKOUT, CONDITIONS, PAGES, RULES
from harness.manual_policies import CONTEXT, policy_in

# A block in any other language fails, so that a policy or a command cannot go untested under another label.
# A systemd unit is therefore never `ini`: label it `systemd`, and add that here.
TESTED = {"ini", "sh", "console", "haproxy"}
ONLY_SHOWN = {"text", "json", "http", "python", "js", "sql", "nft"}


def test_every_link_leads_to_a_file_and_a_heading():
    by_path = {page.path: page for page in PAGES.values()}
    broken = []
    for page in PAGES.values():
        for link in page.links:
            name, _, anchor = link.partition("#")
            target = (page.path.parent / name).resolve() if name else page.path
            anchors = by_path[target].anchors if target in by_path else []
            if "://" not in link and (not target.exists() or anchor and anchor not in anchors):
                broken.append((page.name, link))
    assert broken == []


def pages_in_table(name, first_heading):
    links = [re.search(r"\((.*)\)", row[0])[1] for row in PAGES[name].table(first_heading)]
    return [str((PAGES[name].path.parent / link).resolve().relative_to(CHECKOUT)) for link in links]


def test_the_readme_lists_the_chapters_and_the_index_every_other_page():
    assert pages_in_table("README.md", "Chapter") == CHAPTERS
    others = set(PAGES) - {"README.md", "docs/README.md", *CHAPTERS}
    assert sorted(pages_in_table("docs/README.md", "Page")) == sorted(others)


def test_each_chapter_leads_to_the_next():
    for chapter, following in zip(CHAPTERS, CHAPTERS[1:]):
        assert PAGES[chapter].links[-1] == PAGES[following].path.name


def test_every_block_is_of_a_known_kind():
    for page in PAGES.values():
        assert "```" not in page.prose and "~~~" not in page.prose, page.name
        assert {block.language for block in page.blocks} <= TESTED | ONLY_SHOWN, page.name


def test_the_tools_and_tests_that_are_named_exist():
    for page in PAGES.values():
        for text in page.spans + [command.text for command in page.commands]:
            named = re.match(r"(tools|tests|\.ci)/\S+", text)
            if named and text not in ["tools/list", "tools/call"]:  # Those are MCP's methods.
                assert list(CHECKOUT.glob(named[0])), f"{page.name}: {text}"


def test_every_command_and_flag_is_in_the_help(release_gate):
    """Also those in the prose and its tables, where `keygate` is often left out."""
    @functools.cache
    def help_of(command):
        return release_gate.cli(*command.split(), "--help").stdout

    commands = re.findall(r"(?m)^  ([a-z]+(?: [a-z-]+)?) ", help_of("").partition("Options:")[0])
    nouns = {command.split()[0] for command in commands}
    for page in PAGES.values():
        shell = "\n".join(command.text for command in page.commands).replace("\\\n", "")
        uses = re.findall(r"(?:^|sudo |\| )keygate(?:ctl)? (.*)", shell, re.MULTILINE)
        uses += [span[8:] for span in page.spans if span.startswith("keygate ") and span[8:] not in nouns]
        uses += [span for span in page.spans if span.split()[0] in nouns and "--" in span]
        for use in uses:
            words = re.split(r" -- | # | \| ", use)[0]
            fitting = [each for each in commands if f"{words} ".startswith(f"{each} ")]
            assert fitting, f"{page.name}: {use}"
            for flag in re.findall(r"--[a-z-]+", words):
                assert f"\n  {flag} " in help_of(max(fitting, key=len)), f"{page.name}: {use}"


# Policies

def made_up_files(authority):
    """What makes each file that a policy names."""
    def leaf():
        return authority.mint(["keygate.test"], 30).read_bytes()

    pair = functools.cache(leaf)
    database = functools.cache(lambda: geo.database({"127.0.0.2": geo.located("SE", 64496)}))
    return {
        "chain.pem": authority.chain_file.read_bytes, "intermediate.key": authority.key_file.read_bytes,
        "mock-ca.pem": authority.chain_file.read_bytes,
        "proxy-chain.pem": pair, "proxy.key": pair, "admin.crt": pair, "admin.key": pair,
        "GeoLite2-Country.mmdb": database, "GeoLite2-ASN.mmdb": database,
        "slack-webhook.url": lambda: b"https://hooks.test/made-up\n",
        "crm.ini": lambda: (policy_in(RULES, "writing-a-preset") + "[rule submit]\nhost = a.test\n").encode(),
        "parent.login": lambda: b"ann:made-up\n",
        "run.har": lambda: b'{"log": {"version": "1.2", "entries": []}}',
    }


@pytest.mark.parametrize("block", [
    pytest.param(block, id=f"{block.page}#{block.heading}")
    for page in PAGES.values() for block in page.blocks if block.language == "ini"])
def test_the_policy_loads_and_passes_its_tests(block, homes, authority):
    gate = homes(quick=True)
    gate.home.mkdir()
    gate.policy_file.write_text(CONTEXT.get((block.page, block.heading), "") + block.text)
    for name, make in made_up_files(authority).items():
        if name in re.split(r"[\s,:]", block.text):
            (gate.home / name).touch(0o600)
            (gate.home / name).write_bytes(make())
    for folder in re.findall(r"(?m)^include = (\S+)/", block.text):
        (gate.home / folder).mkdir(parents=True)
    gate.cli("check")
    if "[test " in block.text:
        gate.cli("test")


@pytest.mark.parametrize("page, heading, table, method, url", [
    (RULES, "your-first-rule", "Path", "GET", "https://crm.example.com{}"),
    (RULES, "queries", "Query", "GET", "https://search.example.com/{}"),
    (CONDITIONS, "json-fields", "Body", "POST", "https://chat.example.com/api/post"),
])
def test_a_table_of_examples_is_decided_as_it_says(release_gate, page, heading, table, method, url):
    release_gate.write_policy(policy_in(page, heading))
    codes = {"Allowed": None, "Yes": None, "No": "no_rule", "No match": "no_rule"}
    for examples, result in PAGES[page].table(table):
        for example in re.findall(r"`([^`]+)`", examples):
            (release_gate.folder / "body").write_text(example)
            body = ["--body", "body"] if table == "Body" else []
            verdict = release_gate.explain(*body, method, url.format(example))
            assert verdict["code"] == codes.get(result, result.strip("`")), example
