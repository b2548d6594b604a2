"""What a jail can read and write. Every file that it is tried on is a decoy."""

from harness import API, PATIENCE, api_with
from harness.jail import python
from harness.rules import profile, rule


def tool(laptop, path, script):
    return laptop.write(path, f"#!/bin/sh\n{script}\n", 0o755)


def test_only_the_working_folder_is_shared_and_home_and_tmp_vanish(laptop):
    laptop.open()
    decoys = [laptop.write(".aws/credentials"), laptop.write(".ssh/id_ed25519"), laptop.write("other/notes"),
              laptop.write(laptop.disk / "elsewhere")]
    laptop.outside(f"echo mine > given; ln -s {decoys[0]} link")
    private = f"~/note /tmp/{laptop.disk.name}.note /var/tmp/{laptop.disk.name}.note"
    with laptop.jail() as jail:
        assert jail.sh("pwd; echo ~; ls -A ~").split() == [
            str(laptop.project), str(laptop.folder), ".pki", "project"]
        visible = jail.sh("find /tmp /var/tmp ~ -type f").split()
        assert set(visible) == {str(laptop.project / "given"), str(laptop.program),
                                str(laptop.folder / ".pki/nssdb/cert9.db")}
        assert not any(map(jail.can_read, [*decoys, "link", "../other/notes"]))
        assert jail.sh(python("""
            import os
            print([path for path in ["/", "/usr", "/etc", "."] if not os.statvfs(path).f_flag & os.ST_RDONLY])
        """)) == "['.']"
        jail.sh(f"cp given made; touch {private}")
        assert laptop.outside(f"cat made; ls {private} || true") == "mine"
    assert laptop.run("--", "sh", "-c", f"cat made; ls {private}", status=2).stdout == "mine\n"


def test_it_refuses_to_start_from_home_or_above_unless_told_to(laptop):
    laptop.open()
    for folder in [laptop.folder, laptop.disk, "/"]:
        refused = laptop.run("--", "echo", "ran", cwd=folder, status=1)
        assert refused.stdout == "" and "--rw ." in refused.stderr
    laptop.write("notes")
    with laptop.jail("--ro", ".", cwd=laptop.folder) as jail:
        assert jail.can_read("notes") and not jail.can_write("notes")


def test_keygates_folders_are_out_of_sight_even_inside_the_working_folder(laptop):
    laptop.open()
    sockets = [path for path in laptop.home.iterdir() if path.is_socket()]
    assert sockets
    with laptop.jail("--rw", ".", cwd=laptop.folder) as jail:
        assert jail.can_write("notes") and jail.call() == "200"
        assert jail.sh(f"find {laptop.home} {laptop.policy_file.parent} -mindepth 1") == ""
        assert not jail.can_write(laptop.policy_file) and not jail.can_write(laptop.home / "master.key")
        for path in sockets:
            jail.fails(python(f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"))
        for folder in [".config", ".config/keygate", ".local", ".local/state", ".local/state/keygate"]:
            jail.fails(f"mv {folder} moved")
        assert jail.can_read("$SSL_CERT_FILE")
        assert jail.attempt("grep -rl 'PRIVATE KEY' /run ~") == (1, "")
    for path in [laptop.home, laptop.home / "master.key", laptop.policy_file]:
        assert "keygate's own" in laptop.run("--ro", path, "--", "true", status=1).stderr


def test_a_policy_in_the_working_folder_is_hidden_with_every_file_that_it_names(laptop, authority):
    roots = laptop.write("project/ops/roots.pem", authority.root_file.read_text())
    team = laptop.write("project/ops/teams/a.ini", rule("team", host="other.test"))
    rotated = laptop.write("project/audit.jsonl.1", "")
    settings = {"upstream_ca": "ops/roots.pem", "include": "ops/teams/*.ini", "audit": "audit.jsonl"}
    usual, laptop.settings = laptop.settings, {**laptop.settings, **settings}
    preset = laptop.write("project/ops/crm.ini", "[preset]\nsummary = CRM\n[rule read]\nhost = crm.test\n")
    policy = laptop.write("project/keygate.ini",
                          laptop.compose(API) + "\n[service crm]\npreset = file:ops/crm.ini\n")
    laptop.settings = usual
    laptop.write("project/ops/README")
    laptop.serve("--config", policy)
    assert str(policy) in laptop.run("--config", laptop.policy_file, "--", "true", status=1).stderr

    jail = laptop.jail()
    assert jail.can_read("ops/README") and jail.curl("https://api.test/") == "200"
    for path in [policy, roots, team, preset, rotated, "audit.jsonl"]:
        assert not jail.can_read(path) and not jail.can_write(path), path
        jail.fails(f"rm {path}")
    assert not jail.can_write("ops/teams/mine.ini")
    jail.fails("mv ops moved")

    laptop.outside("cp keygate.ini saved; mv saved keygate.ini")
    jail.process.wait(PATIENCE)
    assert f"{policy} was replaced" in jail.end(status=1)


def test_a_sources_files_are_out_of_reach(laptop):
    given, flagged = laptop.project / "given", laptop.project / "flagged"
    laptop.write_policy(api_with(f"source = command:sh -c 'sleep 1; cat $0' {given} --more={flagged}"))
    key = laptop.new_key()
    laptop.write("project/given", key), laptop.write("project/flagged")
    assert "holds the stored key" in laptop.run("--env", f"MINE={key}", "--", "true", status=1).stderr
    jail = laptop.jail()
    assert not jail.can_read(given) and not jail.can_read(flagged)
    jail.end()

    laptop.reload(api_with(f"source = file:{laptop.project}/next"))
    assert "its next version" in laptop.run("--", "true", status=1).stderr
    laptop.reload(api_with("source = file:beside-the-policy"))
    laptop.run("--", "true")


def test_flags_and_the_profile_add_paths(laptop):
    laptop.open(API + profile("default", "rules = api", "ro = ~/docs, ~/missing", "rw = ../../cache"))
    docs, cache, data, out = (laptop.write(f"{name}/file") for name in ["docs", "cache", "data", "out"])
    locked, single = laptop.write("project/locked/file"), laptop.write("single/file")
    neighbour = laptop.write("single/neighbour")
    with laptop.jail("--ro", "../data", "--rw", out.parent, "--ro", "locked", "--ro", single) as jail:
        for path in [docs, data, locked, single]:
            assert jail.can_read(path) and not jail.can_write(path), path
        assert not jail.can_read(neighbour)
        jail.sh(f"echo new | tee {cache} {out}; ln -s {neighbour.parent} planted")
    assert cache.read_text() == out.read_text() == "new\n"
    assert "missing" in laptop.run("--ro", "../missing", "--", "true", status=1).stderr
    for folder in [laptop.project, data.parent]:
        refused = laptop.run("--rw", laptop.project / "planted", "--", "true", cwd=folder, status=1)
        assert "link" in refused.stderr


def test_toolchains_under_home_work_read_only_without_the_tokens_beside_them(laptop):
    laptop.open()
    programs = [
        tool(laptop, ".cargo/bin/rustup", "cat ~/.rustup/settings.toml"),
        tool(laptop, ".nvm/v22/bin/nodule", "cat ~/.nvm/v22/lib/part"),
        tool(laptop, "venv/bin/linter", "cat ~/venv/pyvenv.cfg"),
        tool(laptop, ".local/share/pipx/agent/bin/agent", "cat ~/.local/share/pipx/agent/lib/part")]
    parts = [laptop.write(path, "works\n") for path in [
        ".rustup/settings.toml", ".nvm/v22/lib/part", "venv/pyvenv.cfg", ".local/share/pipx/agent/lib/part"]]
    tokens = [laptop.write(".cargo/credentials.toml"), laptop.write(".local/share/keyrings/login")]
    laptop.outside(f"mkdir ~/.local/bin; ln -s {programs[-1]} ~/.local/bin")
    for folder in [".cargo/bin", ".nvm/v22/bin", "venv/bin", ".local/bin"]:
        laptop.env["PATH"] += f":{laptop.folder / folder}"
    with laptop.jail() as jail:
        assert jail.sh("rustup; nodule; linter; agent").split() == ["works"] * 4
        assert all(map(jail.is_read_only, [*programs, *parts, "~/.local/bin/new"]))
        assert not any(map(jail.can_read, tokens))


def test_a_link_left_in_a_kept_home_does_not_lead_the_next_run_astray(laptop):
    laptop.open()
    target = laptop.write("target/file").parent
    docs = laptop.write("shelf/docs/file").parent
    laptop.run("--name", "agent", "--", "ln", "-s", f"/oldroot{target}", docs.parent)
    with laptop.jail("--name", "agent", "--ro", docs) as jail:
        assert jail.can_read(docs / "file") and not jail.can_read(docs.parent / "file")
    assert [path.name for path in target.iterdir()] == ["file"]


def test_programs_that_a_jail_could_have_written_are_never_run_outside_it(laptop):
    laptop.open()
    for name in ["bwrap", "git"]:
        tool(laptop, f"project/bin/{name}", f"touch {laptop.folder}/escaped")
    laptop.env["PATH"] = f"{laptop.project}/bin:bin:{laptop.env['PATH']}"
    assert laptop.run("--", "echo", "ran").stdout == "ran\n"
    assert not (laptop.folder / "escaped").exists()
