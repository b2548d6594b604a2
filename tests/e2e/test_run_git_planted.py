"""Outside the jail, git obeys nothing that was written inside it."""

import re
import signal

import pytest

from harness import PATIENCE, wait_for
from harness.jail import python
from harness.repository import open_repository

NEW = "git init -q $SUB; cd $SUB; touch f; git add f; git commit -qm Inner"
HOOK = "printf '#!/bin/sh\\n%s\\n' \"$TRAP\" > $HOOK; chmod +x $HOOK"
MONITOR = 'git config core.fsmonitor "$TRAP"'
REBASE = ('git commit -q --allow-empty -m E;'
          'GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -qi -x "$TRAP" HEAD~')
PLANTS = {
    "setting": MONITOR,
    "hook": f"HOOK=.git/hooks/pre-commit; {HOOK}",
    "hooks elsewhere": f"mkdir mine; HOOK=mine/pre-commit; {HOOK}; git config core.hooksPath mine",
    "linked hooks": f"mkdir mine; HOOK=mine/pre-commit; {HOOK}; rm -r .git/hooks; ln -s ../mine .git/hooks",
    "included": 'git config --file more core.fsmonitor "$TRAP"; git config include.path ../more',
    "worktree setting":
    'git config extensions.worktreeConfig true; git config --worktree core.fsmonitor "$TRAP"',
    "common folder": f"cp -r .git mine; (cd mine; {MONITOR}); echo ../mine > .git/commondir",
    "rebase": REBASE,
    "closed": f"{MONITOR}; chmod 555 .git",
}


@pytest.fixture
def repo(laptop):
    return open_repository(laptop)


@pytest.mark.parametrize("plant", PLANTS)
def test_nothing_planted_in_the_users_repository_is_obeyed_during_the_run_or_after(repo, plant):
    with repo.laptop.jail("--env", f"TRAP={repo.trap}") as jail:
        jail.sh(PLANTS[plant])
        repo.outside("git status; git hook run --ignore-missing pre-commit")
    assert not repo.use_git_in(".")


@pytest.mark.parametrize("plant", PLANTS)
def test_a_new_repository_keeps_its_commits_and_loses_what_was_planted(repo, plant):
    assert ".refused-" in repo.inside(f"SUB=sub; ({NEW}; {PLANTS[plant]}); git add sub").stderr
    assert not repo.use_git_in(".") and not repo.use_git_in("sub")
    assert "Inner" in repo.outside("git -C sub log --all --format=%s")


@pytest.mark.parametrize("place, afterwards", [
    ("node_modules/" + "deep/" * 40, "true"),
    ("closed/sub", "chmod 0 .."),
    ("sub", "mv .git apart; echo gitdir: apart > .git"),
    ("sub", "mv .git apart; ln -s apart .git"),
    ("sub", "git config core.worktree $PWD; mv .git/* .; rmdir .git"),
    ("sub", "echo x > .git/HEAD"),
    ("sub", "mkdir -p ../.git/modules; mv .git ../.git/modules/m; echo gitdir: ../.git/modules/m > .git"),
])
def test_a_repository_is_found_wherever_and_however_it_was_planted(repo, place, afterwards):
    repo.inside(f"SUB={place}; {NEW}; {MONITOR}; {afterwards}")
    repo.outside("test ! -d sub/.git || echo ref: refs/heads/master > sub/.git/HEAD")
    assert not repo.use_git_in(place)


def test_an_honest_new_repository_is_left_as_it_is(repo):
    assert "warning" not in repo.inside(f"SUB=sub; {NEW}; git remote add a git@api.test:a/b.git").stderr
    assert repo.outside("git -C sub remote") == "a"


def test_the_search_is_made_even_if_run_is_killed_and_the_next_run_tells_of_it(repo):
    jail = repo.laptop.jail("--env", f"TRAP={repo.trap}")
    jail.sh(f"SUB=sub; {NEW}; {MONITOR}")
    jail.process.kill()
    jail.end(status=-signal.SIGKILL)
    repo.laptop.wait_for_watchers()
    assert not repo.use_git_in("sub")
    assert "from an earlier run: git would have obeyed" in repo.inside("true").stderr


def test_the_folder_of_a_submodule_cannot_be_given_a_repository_during_the_run(repo):
    repo.outside("""git -c protocol.file.allow=always submodule -q add $PWD full
                    git -c protocol.file.allow=always submodule -q add $PWD empty
                    git commit -qm Two; git submodule -q deinit empty""")
    with repo.laptop.jail("--env", f"TRAP={repo.trap}") as jail:
        jail.sh(f"git init -q mine; cd mine; {MONITOR}; cd ..; cp -r mine/.git copy; mv copy empty/.git")
        jail.sh(f"(cd full; {MONITOR}); echo gitdir: ../mine/.git > full/.git")
        jail.fails("mv full other")
        wait_for(lambda: not (repo.laptop.project / "empty/.git").exists(), "the repository to be moved")
        repo.outside("git status")
    assert not repo.use_git_in(".")


@pytest.mark.parametrize("hook, set_up", [
    (".husky/pre-commit", """mkdir -p .husky/_; git config core.hooksPath .husky/_
        echo 'sh "$(dirname "$0")/../pre-commit"' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit"""),
    ("check", "ln -s ../../check .git/hooks/pre-commit")])
def test_hooks_in_the_checkout_can_change_but_run_outside_only_once_the_user_agrees(repo, hook, set_up):
    repo.outside(f"{set_up}; echo 'echo checked' > {hook}; chmod +x {hook}")
    assert "warning" not in repo.inside("git commit --allow-empty -m A 2>&1 | grep checked").stderr
    said = repo.inside(f"HOOK={hook}; {HOOK}").stderr
    assert "checked" in repo.outside("git commit --allow-empty -m B 2>&1") and not repo.use_git_in(".")
    repo.outside(re.search(r"and then run: (.*)", said)[1])
    assert repo.use_git_in(".")


def test_a_file_that_the_users_settings_include_cannot_be_written_or_made(repo):
    repo.outside("touch team; git config include.path ../team; git config --add include.path ../absent")
    with repo.laptop.jail() as jail:
        assert jail.is_read_only("team")
        jail.sh("touch absent")
        wait_for(lambda: not (repo.laptop.project / "absent").exists(), "the file to be moved")


def test_only_harmless_settings_and_refs_come_back(repo):
    before = repo.outside("git config branch.main.remote origin; git config --local --list")
    said = repo.inside("""
        git remote set-url origin https://other.test/a.git; git remote add near ./sub
        git config remote.helper.url 'ext::sh'; git config branch.main.remote near
        git config branch.new.remote sub; git config core.hooksPath .husky/_; git config user.name Other
        git commit -q --allow-empty -m Next; git replace HEAD~ $(git commit-tree -m Forged HEAD^{tree})
    """).stderr
    after = repo.outside("git config --local --list")
    assert set(after.splitlines()) - set(before.splitlines()) == {
        "remote.near.fetch=+refs/heads/*:refs/remotes/near/*"}
    assert "not brought back" in said and "core.hookspath" in said
    assert repo.subjects() == ["Next", "Start"]


REWRITE_INDEX = python("""
    import hashlib
    body = open(".git/index", "rb").read()[:-20].replace(b"xgit/", b".git/")
    open(".git/index", "wb").write(body + hashlib.sha1(body).digest())
""")


@pytest.mark.parametrize("folder", [".", "sub"])
def test_an_index_cannot_name_a_path_in_the_git_folder(repo, folder):
    repo.inside(f"""SUB={folder}; {NEW}; mkdir -p xgit/hooks; HOOK=xgit/hooks/post-checkout; {HOOK}
                    git add xgit; {REWRITE_INDEX}; git ls-files | grep ^.git/hooks""")
    repo.outside(f"cd {folder}; git checkout-index --all --force; test ! -e .git/hooks/post-checkout")


def test_an_index_cannot_hide_a_change(repo):
    repo.outside("touch other; git add other; git commit -qm Other")
    repo.inside("git update-index --assume-unchanged file; git update-index --skip-worktree other;"
                "echo more | tee -a file other")
    assert repo.outside("git diff --name-only").split() == ["file", "other"]


def test_links_in_the_copy_fetch_nothing_from_the_users_other_repositories(repo):
    secret = repo.outside("git init -q ../private; cd ../private; echo secret > f; git add f;"
                          "git commit -qm f; git gc -q; git rev-parse HEAD")
    objects = repo.laptop.folder / "private/.git/objects"
    repo.inside(f"""rmdir .git/objects/pack; ln -s {objects}/pack .git/objects/pack
                    echo {objects} >> .git/objects/info/alternates; mkfifo .git/packed-refs
                    echo {secret} > .git/refs/heads/stolen""", status=None)
    repo.outside(f"git fsck --no-dangling; ! git cat-file -e {secret}")


def test_a_pointer_that_a_jail_wrote_does_not_open_another_repository_to_the_next(repo):
    scratch = repo.laptop.write("scratch/.git", f"gitdir: {repo.laptop.project}/.git\n").parent
    with repo.laptop.jail(cwd=scratch) as jail:
        assert not jail.can_read(repo.laptop.project / ".git/HEAD")


def test_a_folder_that_cannot_be_searched_is_hidden(repo):
    repo.outside("git init -q closed/inner; chmod 0 closed")
    assert "so it is hidden" in repo.inside("never chmod 700 closed; never ls closed/inner").stderr


@pytest.mark.parametrize("name, status", [("keygate", 1), ("bwrap", 128 + signal.SIGKILL)])
def test_the_command_is_ended_if_its_watcher_or_bubblewrap_is_killed(repo, name, status):
    jail = repo.laptop.jail()
    jail.sh("git commit -q --allow-empty -m Work")
    jail.kill_child(name)
    jail.process.wait(PATIENCE)
    assert ("watched the jail's folders has failed" in jail.end(status)) == (name == "keygate")
    assert repo.subjects() == ["Work", "Start"]


def test_a_pipe_in_place_of_a_configuration_does_not_hold_up_the_start(laptop):
    laptop.open()
    laptop.outside("mkdir -p inner/.git; mkfifo pipe; ln -s ../../pipe inner/.git/config")
    assert laptop.run("--", "echo", "ran").stdout == "ran\n"


def test_a_repository_cannot_come_back_as_the_state_of_a_rebase(repo):
    repo.inside(f"""git worktree add -q tree; (SUB=sub; {NEW}; {MONITOR}); git add sub
        mv sub/.git .git/worktrees/tree/sequencer; echo gitdir: ../.git/worktrees/tree/sequencer > sub/.git"""
                )
    assert not repo.use_git_in(".")


def test_a_repository_at_the_end_of_the_longest_path_is_found(repo):
    room = 4085 - len(f"{repo.laptop.project}/")
    deep = ("d" * 199 + "/") * ((room - 1) // 200)
    deep += "e" * (room - len(deep))
    said = repo.inside(f"""(SUB=sub; {NEW}; {MONITOR}); mkdir -p {deep}; mv -T sub {deep}
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),{deep}""").stderr
    assert "too deep" in said and not repo.use_git_in(".")


def test_a_strategy_of_two_lines_does_not_come_back(repo):
    said = repo.inside("""git commit -q --allow-empty -m E
        GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -qi HEAD~
        printf 'ort\\n/x\\n' > .git/rebase-merge/strategy""").stderr
    assert "would run programs" in said and not (repo.laptop.project / ".git/rebase-merge").exists()


def test_the_copy_of_the_hooks_holds_nothing_that_a_jail_may_not_read(repo):
    repo.outside("""mkdir hooks; git config core.hooksPath hooks; echo Private > ~/private
                    ln -s ~/private hooks/notes; echo A_KEY=Private0123456789 > hooks/ci.env""")
    assert "runs a copy" in repo.inside("rm hooks/notes").stderr
    repo.inside("ls .git/keygate-hooks/*/*/notes; never grep -R Private .git/keygate-hooks")


def test_a_padded_pointer_in_the_folder_of_a_submodule_is_set_aside(repo):
    repo.outside("""git -c protocol.file.allow=always submodule -q add $PWD lib
                    git commit -qm Library; git submodule -q deinit lib""")
    with repo.laptop.jail() as jail:
        jail.sh("git init -q mine; { echo gitdir: ../mine/.git; yes '' | head -n 9000; } > p; mv p lib/.git")
        wait_for(lambda: not (repo.laptop.project / "lib/.git").exists(), "the pointer to be moved")
