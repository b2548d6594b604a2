"""Keys as people have them: in .env files, in the environment, in other tools' files, and pasted."""

import pytest

from harness import TWO_APIS

POLICY = TWO_APIS + "[service github]\n[credential aws]\ntype = aws\nhost = s3.test\n"


@pytest.fixture
def keys(gate):
    gate.write_policy(POLICY)
    return gate.new_key(), gate.new_key()


def import_file(gate, content, status=0):
    (gate.folder / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
    return gate.cli("secret", "import", ".env", status=status).output


def name_of(gate, key):
    return gate.json("identify", stdin=key)["name"]


@pytest.mark.parametrize("encoding, end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"),
                                           ("utf-8", "\r")])
def test_a_dotenv_file_gives_the_policys_keys(gate, keys, encoding, end):
    lines = ["API=old", f'export API = "{keys[0]}" # mine', 'NOTE="two', "API=inside", 'lines"', "# OTHER=no",
             f"OTHER={keys[1]}\u200b  # theirs", "GH_TOKEN=", "DEBUG=1"]
    said = import_file(gate, end.join(lines).encode(encoding))
    assert "Stored api, from API" in said and "github" not in said
    assert [name_of(gate, key) for key in keys] == ["api", "other"]


@pytest.mark.parametrize("line, cause", [('OTHER="unclosed', "not closed"), ("OTHER=${API}", "not expanded"),
                                         ("OTHER=ab\u200bcdefgh", "invisible"), ('OTHER={"a": 1}', "JSON"),
                                         ('OTHER="a\nb"', "line end")])
def test_one_bad_key_stores_none(any_gate, keys, line, cause):
    assert cause in import_file(any_gate, f"API={keys[0]}\n{line}\n", status=1)
    assert any_gate.json("secret", "list") == [] and not any_gate.audit.lines(action="secret.add")


def test_a_file_that_cannot_be_decoded_stores_none(any_gate, keys):
    text = f"API={keys[0]}\nOTHER={keys[1]}"
    assert ".env:1: the file holds a NUL" in import_file(any_gate, text.encode("utf-16-le"), status=1)
    cut_short = text.encode("utf-16")[:-1]
    assert ".env:2: the text is not valid UTF-16" in import_file(any_gate, cut_short, status=1)
    assert any_gate.json("secret", "list") == []


def test_it_replaces_no_key_and_brings_back_none_that_was_revoked(gate, keys):
    gate.add_secret("api")
    gate.add_secret("other", key=keys[1])
    gate.cli("secret", "revoke", "other")
    said = import_file(gate, f"API={keys[0]}\nOTHER={keys[1]}\n")
    assert "has a key already" in said and "was revoked" in said
    assert [(each["version"], each["state"]) for each in gate.json("secret", "list")] == [(1, "active"),
                                                                                          (1, "revoked")]


def test_with_no_file_it_looks_in_the_environment_and_at_gh_and_aws(laptop):
    laptop.write_policy(POLICY)
    assert "looked for: " in laptop.cli("secret", "import", status=1).stderr
    api, token, secret = [laptop.new_key() for _ in range(3)]
    laptop.env.update(API=api, AWS_PROFILE="work")
    laptop.write(".config/gh/config.yml", 'version: "1"\n')  # Or gh 2.40 would ask GitHub whose token it is.
    laptop.write(".config/gh/hosts.yml", f"github.com:\n    oauth_token: {token}\n")
    laptop.write(
        ".aws/credentials", "[default]\naws_access_key_id = A\naws_secret_access_key = B\n"
        f"[work]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = {secret}\n")
    assert laptop.json("secret", "import") == dict.fromkeys(["github", "api", "aws"], "stored")
    assert [name_of(laptop, key) for key in [api, token, f"AKIAMADEUP:{secret}"]] == ["api", "github", "aws"]


@pytest.mark.parametrize("pasted", [
    "API={}\n", 'export API="{}" # mine\n', "'{}'\n\n", "\u201c{}\u201d", "\u00a0{}\u200b \r\n", "api={}"])
def test_add_takes_a_key_as_it_was_meant(gate, origin, pasted):
    gate.keys["api"] = gate.new_key()
    gate.cli("secret", "add", "api", stdin=pasted.format(gate.keys["api"]))
    gate.launch().call()
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"


@pytest.mark.parametrize("pasted, key", [("QUJDREVGR0g=", "QUJDREVGR0g="), ("MADEUPKEY1==", "MADEUPKEY1=="),
                                         ("session=made-up-1", "session=made-up-1"),
                                         ('"SID=made-up"', "SID=made-up")])
def test_add_keeps_a_key_that_has_an_equals_sign(gate, origin, pasted, key):
    gate.keys["api"] = key
    gate.cli("secret", "add", "api", stdin=pasted)
    gate.launch().call()
    assert origin.last.headers["Authorization"] == f"Bearer {key}"


@pytest.mark.parametrize("pasted, cause", [("OPENAI_API_KEY=made-up-key", "not one of api's"),
                                           ('"made-up-key', "quote"), ("made-up\u200b-key", "invisible"),
                                           ("API=", "empty"), ("my_api_key=made-up-key", "not one of api's"),
                                           ("API: made-up-key", "label"), ("Bearer made-up-key", "label")])
def test_add_says_what_is_wrong(gate, pasted, cause):
    said = gate.cli("secret", "add", "api", stdin=pasted, status=1).stderr
    assert cause in said and "made-up" not in said and gate.json("secret", "list") == []
