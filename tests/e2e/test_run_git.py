"""Inside the jail git is ordinary git, and its work is in the user's repository afterwards."""

import re
import signal

import pytest

from harness import wait_for
from harness.githost import GitHost
from harness.repository import AUTHOR, open_repository

LIBRARY = "git clone --quiet . ../library; git config --global protocol.file.allow always"
COMMIT = "echo two >> file; git commit --quiet --all -m Work"


@pytest.fixture
def repo(laptop):
    return open_repository(laptop)


def test_it_commits_and_pushes_in_the_users_name(repo, origin, tmp_path):
    host = GitHost(origin, tmp_path / "hosted", repo.laptop.keys["api"])
    done = repo.inside(f"""
        git switch --quiet --create topic; {COMMIT}; git tag v1
        git remote add fork https://api.test/project.git
        git -c credential.helper='!f() {{ echo username=git; echo password=$API; }}; f' push -qu fork topic
        git config --list
    """)
    commit = repo.outside("git rev-parse HEAD; git status --short; git fsck --no-dangling")
    assert host.refs() == {"refs/heads/topic": commit}
    assert repo.outside("git log -1 --format='%an <%ae>' v1") == AUTHOR
    assert repo.outside("git rev-parse --abbrev-ref HEAD @{upstream}").split() == ["topic", "fork/topic"]
    assert "private" not in done.stdout and "warning" not in done.stderr
    assert not list((repo.laptop.home / "runs").iterdir())


def test_it_commits_from_a_worktree_without_seeing_the_main_checkout(repo):
    repo.outside("git worktree add --quiet ../tree; echo decoy > untracked")
    tree = repo.laptop.folder / "tree"
    repo.inside(f"never cat {repo.laptop.project}/untracked; git worktree prune; git gc -q; {COMMIT}",
                cwd=tree)
    assert repo.subjects("tree") == ["Work", "Start"] and repo.subjects() == ["Start"]
    assert repo.outside("git status --short", cwd=tree) == ""


def test_a_worktree_that_it_adds_works_afterwards(repo):
    assert "warning" not in repo.inside(f"git worktree add -q trees/a; cd trees/a; {COMMIT}").stderr
    assert repo.outside("cd trees/a; git status --short; git log -1 --format=%s%d") == "Work (HEAD -> a)"


def test_submodules_can_be_fetched_and_committed_in(repo):
    repo.outside(f"""{LIBRARY}; mv ../library library.git; echo library.git >> .git/info/exclude
        git submodule -q add $PWD/library.git a/lib; git commit -qm Library
        git submodule -q deinit a/lib; rm -rf .git/modules""")
    repo.inside(f"git -c protocol.file.allow=always submodule -q update --init; cd a/lib; {COMMIT}")
    repo.inside(f"git submodule -q sync; cd a/lib; {COMMIT}; cd ../..; git commit -qam Newer")
    assert repo.outside("git status --short; git -C a/lib log --format=%s").split() == [
        "Work", "Work", "Start"
    ]


def test_a_local_clone_has_its_history_afterwards(repo):
    repo.inside(f"{COMMIT}; git clone -q . copy")
    assert repo.outside("cd copy; git fsck --no-dangling; git log --format=%s").split() == ["Work", "Start"]


def test_a_sparse_checkout_stays_one(repo):
    repo.outside("mkdir a b; touch a/f b/f; git add .; git commit -qm Folders")
    repo.inside("git sparse-checkout set a")
    assert repo.outside("git status --short; git sparse-checkout list; ls").split() == ["a", "a", "file"]
    repo.inside("git sparse-checkout disable")
    assert repo.outside("git status --short; git ls-files -t").split()[::2] == ["H"] * 3


def test_large_files_go_through_lfs(repo):
    repo.outside("""git lfs install; git lfs track '*.bin'; seq 9000 > old.bin
                    git add .; git commit -qm Old; rm old.bin""")
    repo.inside(
        "git checkout old.bin; seq 9000 | cmp old.bin; seq 50000 > new.bin; git add .; git commit -qm New")
    assert repo.outside("git show HEAD:new.bin").startswith("version https://git-lfs")
    assert repo.outside("rm new.bin; git checkout new.bin; tail -n 1 new.bin") == "50000"


def test_the_users_settings_shape_a_commit_even_without_the_system_file(repo):
    repo.laptop.write(".config/git/ignore", "*.private\n")
    repo.laptop.write(".config/git/attributes", "*.up filter=up\n")
    repo.outside("git config --global filter.up.clean 'tr a-z A-Z'")
    repo.inside("export GIT_CONFIG_NOSYSTEM=1; echo a | tee a.up a.private; git add .; git commit -qm Up")
    assert repo.outside("git show HEAD:a.up; git ls-files").split() == ["A", "a.up", "file"]


def test_the_index_stashes_and_an_unfinished_merge_come_back(repo):
    repo.inside("""git switch -qc other; echo theirs > file; git commit -qam Theirs; git switch -q main
                   echo kept > file; git stash -qm Kept; echo ours > file; git commit -qam Ours
                   never git merge other; touch staged; git add staged; echo text > meant; git add -N meant"""
                )
    assert repo.outside("git status --short").splitlines() == ["UU file", "A  staged", "?? meant"]
    assert "Kept" in repo.outside("git stash list")
    repo.outside("git commit -qam Merged")
    assert len(repo.subjects()) == 4


def test_a_rebase_can_be_begun_on_one_side_and_finished_on_the_other(repo):
    repo.outside("""git switch -qc topic; echo a > file; git commit -qam A
                    git switch -q main; echo b > file; git commit -qam B; git switch -q topic""")
    repo.inside("never git rebase main")
    assert "rebase in progress" in repo.outside("git status")
    repo.inside("echo c > file; git add file; GIT_EDITOR=true git rebase --continue")
    assert repo.subjects() == ["A", "B", "Start"]
    assert repo.outside("git status").splitlines() == [
        "On branch topic", "nothing to commit, working tree clean"
    ]


def test_if_the_user_moves_the_same_branch_both_versions_are_kept(repo):
    with repo.laptop.jail() as jail:
        jail.sh(COMMIT)
        assert repo.outside("cat file") == "one\ntwo"
        repo.outside("touch mine; git add mine; git commit -qm Mine")
    assert repo.subjects() == ["Mine", "Start"]
    assert repo.subjects(re.search(r"version is (\S+)\.", jail.messages)[1]) == ["Work", "Start"]


def test_what_the_user_stages_meanwhile_stays_staged(repo):
    with repo.laptop.jail() as jail:
        jail.sh(COMMIT)
        repo.outside("touch mine; git add mine")
    assert repo.subjects() == ["Work", "Start"] and repo.outside("git status --short") == "A  mine"


@pytest.mark.parametrize("wreck", ["rm -rf .git/objects/* .git/refs/*", "rm -rf .git/* || true",
                                   "chmod -R 0 .git || true", "echo x > .git/HEAD; echo [ > .git/config",
                                   "never rm -rf /run/keygate/git/*/objects/*"])
def test_history_survives_a_wrecked_copy(repo, wreck):
    repo.outside("git branch other; git tag v1")
    repo.inside(wreck)
    assert repo.outside("git fsck --no-dangling; git status --short; git show main:file other:file v1:file"
                        ).split() == ["one"] * 3


def test_what_a_branch_held_is_kept_when_it_is_rewritten_or_deleted(repo):
    repo.outside("git switch -qc old; git commit -q --allow-empty -m Old; git switch -q main")
    said = repo.inside("git branch -D old; git commit -q --amend -m Again").stderr
    kept = re.findall(r"What it held is (\S+)\.", said)
    assert [repo.subjects(each)[0] for each in kept] == ["Start", "Old"]
    assert repo.subjects() == ["Again"] and repo.outside("git branch") == "* main"


def test_the_summary_says_how_to_undo_and_what_runs_later(repo):
    repo.outside("echo uncommitted >> file; touch Makefile")
    assert "Undo" not in repo.inside("git status").stderr
    said = repo.inside(
        "mkdir -p .github/workflows; touch .github/workflows/ci.yml added; git add added Makefile;"
        "git rm -qf file; git commit -qm Gone").stderr
    assert re.search(r"outside the jail: (.*)", said)[1] == ".github/workflows/ci.yml"
    repo.outside(re.search(r"Undo: (.*)", said)[1])
    assert repo.outside("cat file; ls").split() == ["one", "uncommitted", "Makefile", "added", "file"]


@pytest.mark.parametrize("victims", [["run"], ["watcher", "run"]])
def test_commits_come_back_after_a_kill_in_the_middle_of_one(repo, victims):
    jail = repo.laptop.jail()
    jail.sh(COMMIT)
    jail.send("echo three >> file; GIT_EDITOR='touch editing; sleep 600 #' git commit --all")
    wait_for((repo.laptop.project / "editing").exists, "the commit to begin")
    jail.process.send_signal(signal.SIGSTOP)
    if "watcher" in victims:
        jail.kill_child("keygate")
    jail.process.kill()
    jail.end(status=-signal.SIGKILL)
    if "watcher" in victims:
        assert repo.subjects() == ["Start"]
        repo.inside("true")
    wait_for(lambda: not list(repo.laptop.home.glob("runs/*/facts")), "the run to be ended")
    assert repo.subjects() == ["Work", "Start"]
    assert repo.outside("git fsck --no-dangling; git status --short").split() == [
        "M", "file", "??", "editing"
    ]


def test_work_that_cannot_come_back_yet_waits_for_the_next_run(repo):
    jail = repo.laptop.jail()
    jail.sh(COMMIT)
    repo.outside("touch .git/refs/heads/main.lock")
    assert "next run tries again" in jail.end(status=1)
    repo.outside("rm .git/refs/heads/main.lock")
    assert repo.inside("git log -1 --format=%s").stdout == "Work\n"
    assert repo.outside("git status --short") == ""


def test_a_git_folder_that_is_elsewhere_needs_the_flag_that_run_names(repo):
    repo.outside("git init -q --separate-git-dir ../apart")
    flag = re.search(r"add (--rw \S+)", repo.inside("never git status").stderr)[1]
    repo.inside(COMMIT, *flag.split())
    assert repo.subjects() == ["Work", "Start"] and repo.outside("git status --short") == ""


def test_in_a_subfolder_it_says_that_the_repository_is_out_of_reach(repo):
    done = repo.inside("never git status", cwd=repo.laptop.write("project/src/file").parent)
    assert f"the repository starts at {repo.laptop.project}" in done.stderr


def test_an_empty_file_that_is_committed_and_then_filled_stays_tracked(repo):
    repo.inside("touch new; git add new; git commit -qm New; echo code > new")
    assert repo.outside("git diff --cached --name-only; git diff --name-status") == "M\tnew"


def test_the_users_staged_version_of_a_file_wins(repo):
    with repo.laptop.jail() as jail:
        jail.sh(COMMIT)
        repo.outside("echo mine > file; git add file; echo later > file")
    assert repo.outside("git show :file HEAD:file").split() == ["mine", "one", "two"]


@pytest.mark.parametrize("stopped, then", [("merge", "git merge --abort"),
                                           ("rebase --exec true", "git reset -q --hard; git stash pop")])
def test_edits_that_git_put_aside_are_not_lost(repo, stopped, then):
    repo.outside("""touch notes; git add .; git commit -qm Notes; git switch -qc topic; echo a > file
                    git commit -qam A; git switch -q main; echo b > file; git commit -qam B""")
    repo.inside(f"echo edit > notes; never git {stopped} --autostash topic")
    assert repo.outside(f"{{ {then}; }} > /dev/null; cat notes") == "edit"
