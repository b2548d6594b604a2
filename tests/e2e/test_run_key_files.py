"""Keys in the files of a visible folder: a stored one becomes a placeholder, and another is hidden."""

import re

import pytest

from harness import PATIENCE
from harness.repository import open_repository

OTHER = "MadeUp0secret1value2"


@pytest.fixture
def repo(laptop):
    return open_repository(laptop)


def test_a_project_works_with_the_placeholder_in_its_env_file(repo, origin):
    laptop, key = repo.laptop, repo.laptop.keys["api"]
    text = f"DEBUG=1\nMY_KEY='{key}'\nDB_PASSWORD={OTHER}\nURL=postgres://app:{OTHER}@db/app\n"
    file = laptop.write("project/a/b/c/d/e/.env.local", text)
    with laptop.jail() as jail:
        assert jail.sh(f"cat {file}") == text.replace(key, jail.sh("echo $API")).replace(
            OTHER, "left-out-by-keygate").strip()
        jail.sh(f'. {file}; curl -fsS -H "Authorization: Bearer $MY_KEY" https://api.test/')
        assert jail.is_read_only(file)
    assert origin.last.holds(key) and file.read_text() == text
    assert "a/b/c/d/e/.env.local are hidden. `keygate secret import" in jail.messages


@pytest.mark.parametrize("name, text", [
    (".npmrc", "//api.test/:_authToken={}\n"), (".netrc", "machine api.test login ann password {}\n"),
    ("prod.env", "\ufeffexport A_TOKEN=\"{}\"\r\n"), (".mcp.json", '{{"env": {{"A_KEY": "{}"}}}}'),
    (".gitconfig", "[url \"https://ann:{}@api.test/\"]\n"), (".aws/credentials", "{}"),
    (".codex/auth.json", "{}"), (".ssh/id_ed25519", "{}")])
@pytest.mark.parametrize("flag", ["--ro", "--rw"])
def test_no_usual_file_shows_its_key(repo, name, text, flag):
    laptop = repo.laptop
    for folder, key in [("stored", laptop.keys["api"]), ("other", OTHER)]:
        laptop.write(f"shown/{folder}/{name}", text.format(key))
    laptop.write("shown/notes", "plain\n")
    shown = repo.inside("find ~/shown -type f -exec cat {} + || true", flag, "~/shown").stdout
    assert "plain" in shown and OTHER not in shown and laptop.keys["api"] not in shown


@pytest.mark.parametrize("encoding, is_shown", [("utf-16", True), ("utf-16-le", False), ("utf-16-be", False)])
def test_a_file_in_utf16_shows_no_key(repo, encoding, is_shown):
    key = repo.laptop.keys["api"]
    file = repo.laptop.write("project/.env", "")
    file.write_bytes(f"DEBUG=1\nMY_KEY={key}\nDB_PASSWORD={OTHER}\n".encode(encoding))
    shown = repo.inside("cat .env | tr -d '\\000'").stdout
    assert key not in shown and OTHER not in shown and ("DEBUG=1" in shown) == is_shown


@pytest.mark.parametrize("flags", [[], ["--ro", "."]])
def test_a_repositorys_settings_show_no_key_and_keep_it_outside(repo, flags):
    key, branch = repo.laptop.keys["api"], "fix-0123456789abcdef0123456789"
    before = repo.outside(
        f"""git remote add a https://ann:{key}@api.test/; git remote add b https://{OTHER}@a.test/
        git config http.extraHeader 'AUTHORIZATION: basic {OTHER}'; git config branch.{branch}.remote a
        cksum .git/config""")
    shown = repo.inside("git config core.abbrev 9 || true; git config --list; echo $API", *flags).stdout
    assert OTHER not in shown and f"ann:{shown.split()[-1]}@" in shown and branch in shown
    assert repo.outside("cksum .git/config") == before


def test_a_stand_in_is_never_committed_and_the_real_file_never_stored(repo):
    repo.outside("echo A_KEY= > tracked.env; git add .; git commit -qm Env")
    for name in ["tracked.env", ".env"]:
        repo.laptop.write(f"project/{name}", f"A_KEY={OTHER}\n")
    done = repo.inside("""git status --short; never git add --force .env; echo two >> file
                          git add --all; git commit -qam Work; git cat-file --batch-all-objects --batch""")
    assert OTHER not in done.stdout and "left-out" not in done.stdout
    assert repo.outside("git show --name-only --format=") == "file"
    repo.outside(re.search(r"Undo: (.*)", done.stderr)[1])
    assert repo.outside("cat file tracked.env") == f"one\nA_KEY={OTHER}"


def test_a_file_with_no_secret_stays_writable_and_one_that_is_named_is_shown(repo):
    repo.laptop.write("project/.env.test", "DEBUG=1\n")
    repo.laptop.write("project/.env.example", "A_KEY=sk-put-your-own-key-here-123\n")
    repo.laptop.write("project/.env", f"A_KEY={OTHER}\n")
    done = repo.inside("echo B=2 | tee -a .env.test .env.example; cat .env", "--ro", ".env")
    assert OTHER in done.stdout and "hidden" not in done.stderr


def test_hide_covers_any_file_or_folder(repo):
    repo.outside("mkdir notes; echo private > notes/a; echo private > b; git add b; git commit -qm B")
    done = repo.inside("never cat b; never cat notes/a; git status --short", "--hide", "notes", "--hide", "b")
    assert done.stdout == ""
    assert "cannot hide" in repo.inside("true", "--hide", "mistyped", status=1).stderr


@pytest.mark.parametrize("name, flags", [(".env", []), ("plain", ["--hide", "plain"])])
def test_the_command_is_ended_when_a_covered_file_is_replaced_by_one_with_its_inode(repo, name, flags):
    repo.laptop.write(f"project/{name}", f"A_KEY={OTHER}\n")
    jail = repo.laptop.jail(*flags)
    jail.sh("true")
    repo.outside(f"cp {name} ../new; cp --remove-destination ../new {name}")
    jail.process.wait(PATIENCE)
    assert "came into its view" in jail.end(status=1)


def test_a_password_is_hidden_whatever_its_characters_and_a_setting_is_not(repo):
    passwords = ["django-k3(MadeUp!v@2m#", "Xy7&MadeUp!pw", "-MadeUp2pw", "$AB9MadeUp", "a,b;MadeUp"]
    settings = "PASSWORD_MIN_LENGTH=8\nBYPASS_AUTH=no\nTOKEN_URL=https://api.test/token\nA_KEY=$B_KEY\n"
    repo.laptop.write("project/.env", settings + "".join(f"A_PASSWORD={each}\n" for each in passwords))
    repo.laptop.write("project/.netrc", "machine api.test\n  password  a&MadeUp\n")
    repo.outside("git config extensions.worktreeConfig true; git config --worktree http.extraHeader"
                 f" 'Authorization: Bearer {repo.laptop.keys['api']}'")
    shown = repo.inside("cat .env .netrc .git/config.worktree").stdout
    assert settings in shown and "MadeUp" not in shown and repo.laptop.keys["api"] not in shown
