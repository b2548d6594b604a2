"""Reading the policy: however it was saved, and whatever is wrong with it."""

import re

import pytest

from harness import API

CLEAN = """
[credential api]
host = api.test
env = API_KEY
[rule read]
host = api.test
method = GET, HEAD
path = /v1/**
credential = api
[rule no-admin]
host = api.test
path = /v1/admin/**
action = deny
reason = "not yours; ask # 7"
[profile default]
rules = read, no-admin
"""


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines()).encode()


def other_case(text):
    text = re.sub(r"(?m)^\[?[a-z_]+(?=[ \]])", lambda word: word[0].upper(), text)
    return text.replace("api.test", "API.Test").replace("GET", "get").replace("= deny", "= DENY").encode()


MANY_PATHS = "".join(f"/filler/{n}, " for n in range(1000))

SAVED_AS = {
    "clean": str.encode,
    "UTF-8 with a BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16 with a BOM": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE with a BOM": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no last line end": lambda text: text.rstrip().encode(),
    "indented": each_line(lambda line: ("  " if line.startswith("[") else "\t    ") + line + " \t"),
    "no spaces": lambda text: text.replace(" = ", "=").replace(", ", ",").encode(),
    "other letter case": other_case,
    "quoted": lambda text: re.sub(r"(?m)^(host|path|action|env) = (.*)$", r'\1 = "\2"', text).encode(),
    "trailing semicolon comments": each_line(lambda line: line + " ; action = allow"),
    "trailing hash comments": each_line(lambda line: line + "\t# action = allow"),
    "trailing commas": lambda text: re.sub(r"(?m)^(host|method|path|rules) = .*$", r"\g<0>,", text).encode(),
    "a very long list": lambda text: text.replace("path = ", "path = " + MANY_PATHS).encode(),
    "very long comments": lambda text: (
        text + "".join(";" + " " * width + "default=log\n" for width in [*range(190, 205), 70_000])).encode(),
    "very long names": lambda text: re.sub(r"\b(read|no-admin)\b", "r" * 52 + r"-\1", text).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_policy_reads_the_same_however_it_was_saved(gate, origin, form):
    gate.policy_file.write_bytes(SAVED_AS[form](gate.compose(CLEAN)))
    gate.serve()
    key, agent = gate.add_secret(), gate.sandbox()
    assert agent.get("https://api.test/v1/a", {"Authorization": agent.env["API_KEY"]}).status == 200
    assert origin.last.headers["Authorization"] == key
    assert agent.post("https://api.test/v1/a").refusal == (403, "no_rule")
    assert agent.get("https://other.test/").refusal == (403, "no_rule")
    denied = agent.get("https://api.test/v1/admin/a")
    assert denied.refusal == (403, "denied") and b"not yours; ask # 7" in denied.body


def marked_line(path):
    """The number of the line that ends in `; here`."""
    [number] = [n for n, line in enumerate(path.read_bytes().split(b"\n"), 1) if line.endswith(b"; here")]
    return number


def error_at_mark(stderr, path):
    errors = re.findall(rf"(?m)^.*{re.escape(path.name)}:{marked_line(path)}: error: (.+)$", stderr)
    assert errors, stderr
    return " ".join(errors)


RULE = "[rule r]\nhost = api.test\n"
CREDENTIAL = "[credential c]\nhost = api.test\n"

# The fault, and a word that its message must hold.
FAULTS = {
    "a misspelt key": (RULE + "methd = GET ; here", "method"),
    "a misspelt section": ("[credentail c] ; here\nhost = api.test", "credential"),
    "a misspelt empty section": ("[profle p] ; here", "profile"),
    "a misspelt keyword": (RULE + "action = alow ; here", "allow"),
    "a repeated single key": (RULE + "action = deny\naction = allow ; here", "action"),
    "a repeated section": (RULE + "[rule r] ; here\nhost = other.test", "rule"),
    "a rule with no host": ("[rule r] ; here\nmethod = GET", "host"),
    "an empty rule": ("[rule r] ; here", "host"),
    "a credential with no host": ("[credential c] ; here\nenv = C", "host"),
    "a section with no name": ("[rule] ; here\nhost = api.test", "name"),
    "an unknown credential": (RULE + "credential = ghost ; here", "ghost"),
    "an unknown rule": ("[profile p]\nrules = ghost ; here", "ghost"),
    "no equals sign": (RULE + "action deny ; here", ""),
    "an unclosed section": ("[rule r ; here\nhost = api.test", ""),
    "an unclosed quote": (RULE + 'reason = "oops ; here', "quot"),
    "an empty list": (RULE + "method = ; here", "method"),
    "a NUL": (RULE + "path = /a\0/b ; here", ""),
    "a host with a path": ("[rule r]\nhost = api.test/v1 ; here", "api.test/v1"),
    "a port out of range": ("[rule r]\nhost = api.test:99999 ; here", "99999"),
    "a wildcard inside a name": ("[rule r]\nhost = api.*.test ; here", "api.*.test"),
    "a relative path": (RULE + "path = v1/** ; here", "v1/**"),
    "a bad network": (RULE + "network = 10.0.0.0/33 ; here", "10.0.0.0/33"),
    "a credential without TLS": ("[credential c]\nhost = http://api.test ; here", "http"),
    "an unknown place": (CREDENTIAL + "in = body:key ; here", "body"),
    "a path place with no braces": (CREDENTIAL + "in = path:/bot/** ; here", "{}"),
    "a template with no braces": (CREDENTIAL + "add = Bearer ; here", "{}"),
    "a variable that a shell would run": (CREDENTIAL + "env = A$(b) ; here", "A$(b)"),
    "a bad count": ("[profile p]\nmax_connections = lots ; here", "lots"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_error_names_file_line_and_cause(gate, fault):
    policy, word = FAULTS[fault]
    gate.write_policy(policy)
    assert word in error_at_mark(gate.cli("check", status=2).stderr, gate.policy_file)


@pytest.mark.parametrize("key, value", [
    ("listen", "127.0.0.1:99999"), ("workers", "-1"), ("idle_timeout", "soon"), ("max_inspect", "12q"),
    ("max_inspect", "99999999999999999999g"), ("dns", "not an address"),
])
def test_a_bad_setting_names_its_line(gate, key, value):
    good = dict(gate.settings)
    gate.write_policy(API, **{key: f"{value} ; here"})
    gate.settings = good
    assert error_at_mark(gate.cli("check", status=2).stderr, gate.policy_file)


def test_a_bad_pin_names_its_line(gate):
    gate.hosts["site.test"] = "127.0.0.256 ; here"
    gate.write_policy(API)
    del gate.hosts["site.test"]
    assert "127.0.0.256" in error_at_mark(gate.cli("check", status=2).stderr, gate.policy_file)


@pytest.mark.parametrize("form", ["CRLF", "CR", "UTF-16 with a BOM", "a very long list"])
def test_line_numbers_are_right_however_the_policy_was_saved(gate, form):
    text = gate.compose(CLEAN) + "defualt = log\n"
    gate.policy_file.write_bytes(SAVED_AS[form](text))
    assert f"keygate.ini:{len(text.splitlines())}: error: " in gate.cli("check", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_not_guessed_without_a_byte_order_mark(gate, encoding):
    gate.policy_file.write_bytes(gate.compose(CLEAN).encode(encoding))
    [error] = re.findall(r"keygate.ini:\d+: error: .*", gate.cli("check", status=2).stderr)
    assert "without a byte order mark" in error and "save it as UTF-8" in error


def test_check_reports_every_error_at_once(any_gate):
    any_gate.write_policy(RULE + "methd = GET\npth = /\n[rule s]\nhost = api.test\naction = alow")
    report = any_gate.json("check", status=2)
    assert report["valid"] is False and len(report["errors"]) == 3


def test_check_passes_a_valid_policy(any_gate):
    any_gate.add_secret()
    assert any_gate.json("check") == {"valid": True, "errors": [], "warnings": []}


def test_serve_does_not_start_on_an_invalid_policy(gate):
    gate.write_policy(API + "methd = GET ; here")
    stderr = gate.cli("serve", status=2).stderr
    assert error_at_mark(stderr, gate.policy_file) and "listening" not in stderr


def test_a_policy_that_cannot_be_read_is_an_error(gate, tmp_path):
    (tmp_path / "folder.ini").mkdir()
    (tmp_path / "binary.ini").write_bytes(bytes(range(256)) * 4)
    (tmp_path / "headless.ini").write_text("host = api.test\n")
    for name in ["missing.ini", "folder.ini", "binary.ini", "headless.ini"]:
        assert name in gate.cli("check", "--config", name, status=2).stderr


def test_relative_paths_start_at_the_policys_own_folder(gate, authority, tmp_path):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    (folder / "roots.pem").write_bytes(authority.root_file.read_bytes())
    gate.write_policy("")
    (folder / "other.ini").write_text(gate.compose(API).replace(str(authority.root_file), "roots.pem"))
    gate.serve("--config", folder / "other.ini")
    assert gate.sandbox().get("https://api.test/").status == 200


@pytest.fixture
def teams(gate):
    gate.settings["include"] = "teams/*.ini"
    (gate.home / "teams").mkdir()
    return gate.home / "teams"


def test_included_files_add_rules_and_profiles_and_are_read_again_on_reload(gate, teams):
    (teams / "a.ini").write_text("[profile team]\nrules = api, other\n")
    (teams / "b.ini").write_text("[rule other]\nhost = other.test\n")
    (teams / "notes.txt").write_text("not a policy")
    gate.launch()
    agent = gate.sandbox("member", "--profile", "team")
    assert agent.call().status == agent.get("https://other.test/").status == 200
    (teams / "b.ini").write_text("[rule other]\nhost = other.test\naction = deny\n")
    gate.cli("reload")
    assert agent.get("https://other.test/").refusal == (403, "denied")


@pytest.mark.parametrize("section", [
    "[credential mine] ; here\nhost = other.test", "[proxy] ; here\nworkers = 1",
    "[hosts] ; here\nsite.test = 127.0.0.1", "[rule api] ; here\nhost = other.test",
], ids=["credential", "proxy", "hosts", "a rule of the main file"])
def test_an_included_file_cannot_hold_more_than_its_own_rules_and_profiles(gate, teams, section):
    (teams / "team.ini").write_text(f"; A team's file\n{section}\n")
    gate.write_policy(API)
    assert error_at_mark(gate.cli("check", status=2).stderr, teams / "team.ini")


def test_a_value_too_large_to_keep_is_an_error(gate):
    gate.write_policy("[rule big]\nhost = api.test\ngraphql = query:" + "a" * (5 << 20))
    assert "more than 4 MiB" in gate.cli("check", status=2).output
