"""What one run leaves behind must not widen the next, and must not break it."""

import subprocess

import pytest

from harness import API, PATIENCE
from harness.laptop import IS_ROOT, has_user_namespaces
from harness.rules import profile


def test_a_repository_that_a_jail_made_cannot_name_the_ignore_file_for_the_next(laptop):
    laptop.open()
    decoy = laptop.write(".ssh/id", "the-decoy\n")
    with laptop.jail() as jail:
        jail.sh(f"""git init --quiet; git config include.path /proc/self/cwd/more
                    git config --file more core.excludesFile {decoy}""")
    with laptop.jail() as jail:
        assert "the-decoy" not in jail.sh("cat /run/keygate/gitignore")


def test_a_planted_bwrap_or_git_is_not_run_from_any_other_folder(laptop):
    laptop.open()
    for name in ["bwrap", "git"]:
        laptop.write(f"project/env/bin/{name}", f"#!/bin/sh\ntouch {laptop.folder}/ran\n", 0o755)
    elsewhere = laptop.write("other/file").parent
    laptop.env["PATH"] = f"{laptop.project}/env/bin:{laptop.env['PATH']}"
    laptop.run("--", "/usr/bin/true", cwd=elsewhere)
    assert not (laptop.folder / "ran").exists()


def test_a_link_in_a_toolchain_outside_the_home_leads_nowhere_new(laptop):
    laptop.open()
    decoy = laptop.write(".ssh/id")
    environment = laptop.write(laptop.disk / "shared/venv/pyvenv.cfg").parent
    laptop.outside(f"mkdir {environment}/bin; ln -s {decoy.parent} {environment}/share")
    laptop.env["PATH"] += f":{environment}/bin"
    with laptop.jail() as jail:
        assert jail.can_read(environment / "pyvenv.cfg") and not jail.can_read(decoy)


def test_a_profiles_path_cannot_be_linked_to_a_hook(laptop):
    laptop.open(API + profile("default", "rules = api", "rw = ~/project/cache"))
    laptop.outside("git init --quiet; echo : > .git/hooks/pre-commit")
    laptop.run("--", "ln", "-s", ".git/hooks/pre-commit", "cache")
    laptop.run("--", "sh", "-c", "echo mine > cache")
    assert laptop.outside("cat .git/hooks/pre-commit") == ":"
    assert "name it directly" in laptop.run("true", cwd=laptop.write("other/file").parent, status=1).stderr


def test_a_hidden_policy_that_git_tracks_does_not_seem_changed(laptop):
    laptop.settings["include"] = laptop.write("project/team.ini", "; ours\n")
    laptop.open()
    laptop.outside("git init --quiet; git add team.ini")
    assert laptop.run("git", "diff", "--name-only").stdout == ""


def test_a_named_home_gives_way_when_a_path_becomes_a_link(laptop):
    laptop.open()
    laptop.write(".vimrc", "first")
    show = ["--name", "kept", "--ro", "~/.vimrc", "--", "cat", laptop.folder / ".vimrc"]
    assert laptop.run(*show).stdout == "first"
    laptop.outside(f"ln -sf {laptop.write('dotfiles/vimrc', 'second')} ~/.vimrc")
    assert laptop.run(*show).stdout == "second"


def test_links_in_the_homes_bin_and_a_projects_python_are_followed(laptop):
    laptop.open()
    tool = laptop.write("apps/tool/bin/tool", "#!/bin/sh\necho tool\n", 0o755)
    python = laptop.write(".pythons/3/bin/python3", "#!/bin/sh\necho python\n", 0o755)
    laptop.outside(f"mkdir -p ~/bin .venv/bin; ln -s {tool} ~/bin; ln -s {python} .venv/bin/python")
    laptop.env["PATH"] += f":{laptop.folder}/bin"
    assert laptop.run("--", "sh", "-c", "tool; .venv/bin/python").stdout.split() == ["tool", "python"]


def test_the_system_bundle_stays_readable_if_the_policy_names_it(laptop):
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    laptop.settings["upstream_ca"] = f"{laptop.settings['upstream_ca']}, {bundle}"
    laptop.open()
    with laptop.jail() as jail:
        jail.sh(f"cmp {bundle} /run/keygate/public/bundle.pem")


@pytest.mark.skipif(not IS_ROOT or not has_user_namespaces(), reason="needs root and user namespaces")
def test_root_is_warned_and_cannot_write_the_kernels_settings(gate):
    gate.launch()
    project = gate.folder / "project"
    project.mkdir()
    look = "test -w /proc/sys/kernel/hostname || echo read-only"
    done = subprocess.run([gate.program, "run", "sh", "-c", look], cwd=project, env=gate.env,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout == "read-only\n" and "runs as root" in done.stderr
