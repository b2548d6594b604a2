"""`allow npm`, `pip`, `cargo` and `go`, against a company's mirror that keeps its files elsewhere."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from harness.node import copy_node

MIRROR = "https://mirror.test/repo"


def wheel(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"{name}.py", "")
        info = f"{name}-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return content.getvalue()


def tarball(name):
    content, manifest = io.BytesIO(), json.dumps({"name": name, "version": "1.0.0"}).encode()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))
    return content.getvalue()


def serve(origin, path, body, kind="application/octet-stream"):
    origin.on(path, lambda request: request.reply(body, headers={"Content-Type": kind}))


def redirect(origin, path, location):
    origin.on(path, lambda request: request.reply(b"", 302, {"Location": location}))


def publish_wheels(origin, files="https://files.test"):
    for number, name in enumerate(["six", "first", "second"]):
        path = f"/packages/a{number}/{name}-1.0-py3-none-any.whl"
        serve(origin, f"/repo/simple/{name}/", f'<a href="{files}{path}#x=y">{name}</a>', "text/html")
        serve(origin, path, wheel(name))
        serve(origin, f"/repo{path}", wheel(name))


@pytest.fixture
def user(laptop, origin):
    laptop.hosts.update(dict.fromkeys(["mirror.test", "files.test"], origin.address))
    laptop.open()
    return laptop


def added(user, tool):
    return user.execute([user.program, "allow", tool], seconds=90).stdout


def fake_tool(user, name, script):
    user.write(f".local/bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
    user.env["PATH"] = f"{user.folder}/.local/bin:{user.env['PATH']}"


@pytest.mark.parametrize("files", ["https://files.test", "../.."])
def test_pip_installs_one_package_and_the_next(user, origin, files):
    publish_wheels(origin, files)
    user.write(".config/pip/pip.conf", f"[global]\nindex-url = {MIRROR}/simple/\n")
    user.write("project/pip.conf", "[global]\nindex-url = https://denied.test/\n")
    install = ["--", "pip", "install", "--target", "lib", "--retries", "0", "--disable-pip-version-check"]
    assert "blocked" in user.run("--env", f"PIP_INDEX_URL={MIRROR}/simple/", *install, "first",
                                 status=1).stderr
    assert "denied.test" not in added(user, "pip")
    for name in ["first", "second"]:
        assert " 0 blocked" in user.run(*install, name, seconds=90).stderr
        assert (user.project / f"lib/{name}.py").exists()
    for request in ["POST https://mirror.test/repo/simple/", "GET https://mirror.test/admin",
                    "GET https://files.test/private/x"]:
        assert user.explain(*request.split())["code"] == "no_rule"
    assert "already" in added(user, "pip")


def test_npm_installs_one_package_and_the_next(user, origin):
    user.env["PATH"] = f"{copy_node(user.folder)}:{user.env['PATH']}"
    for name in ["is-number", "first", "@acme/second"]:
        content, path = tarball(name), f"/{name}/-/package-1.0.0.tgz"
        dist = {"tarball": f"{MIRROR}{path}", "shasum": hashlib.sha1(content).hexdigest()}
        versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}
        serve(origin, f"/repo/{name.replace('/', '%2f')}",
              json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}),
              "application/json")
        redirect(origin, f"/repo{path}", f"https://files.test/blobs{path}")
        serve(origin, f"/blobs{path}", content)
    user.write(".npmrc", f"registry={MIRROR}/\n")
    user.write("project/package.json", "{}")
    user.write("project/.npmrc", "registry=https://denied.test/\nupdate-notifier=false\n")
    assert "blocked" in user.run("npm", "install", "--registry", MIRROR, "first", status=1, seconds=90).stderr
    assert "denied.test" not in added(user, "npm")
    for name in ["first", "@acme/second"]:
        assert " 0 blocked" in user.run("npm", "install", name, seconds=90).stderr
        assert (user.project / f"node_modules/{name}/package.json").exists()


def test_cargo_gives_its_mirror_and_that_its_download_host(user, origin):
    found = subprocess.run(["sh", "-c", "rustup which cargo || command -v cargo"], capture_output=True,
                           text=True)
    if not found.stdout:
        pytest.skip("cargo is not installed")
    (user.folder / ".cargo/bin").mkdir(parents=True)
    shutil.copy(found.stdout.strip(), user.folder / ".cargo/bin")
    fake_tool(user, "rustc", r"printf 'rustc 1.80.0\nhost: x86_64-unknown-linux-gnu\nrelease: 1.80.0\n'")
    user.env["PATH"] += f":{user.folder}/.cargo/bin"
    user.write(".cargo/config.toml", '[source.crates-io]\nreplace-with = "company"\n'
                                     f'[source.company]\nregistry = "sparse+{MIRROR}/index/"\n')
    serve(origin, "/repo/index/config.json",
          '{"dl": "https://files.test/crates", "api": "https://denied.test"}')
    assert "ro = ~/.cargo/config.toml" in added(user, "cargo")
    for url in [f"{MIRROR}/index/se/rd/serde", "https://files.test/crates/serde/1.0.0/download"]:
        assert user.explain("GET", url)["decision"] == "allow"


def test_go_gives_its_proxy_its_sums_and_only_one_bucket_of_a_shared_host(user, origin):
    fake_tool(user, "go",
              'case $2 in GOPROXY) echo "${GOPROXY:-https://denied.test},direct";; *) echo other.test; esac')
    user.env["GOPROXY"] = MIRROR
    redirect(origin, "/repo/github.com/klauspost/compress/@v/v1.17.9.zip",
             "https://files.test/modules/x.zip?sig=1")
    said = added(user, "go")
    assert f"set = GOPROXY={MIRROR}/\n" in said and "carry data out" in said
    assert [
        user.explain("GET", url)["decision"] for url in
        ["https://other.test/lookup/x", "https://files.test/modules/y.zip", "https://files.test/attacker/y"]
    ] == ["allow", "allow", "deny"]


def test_a_mirror_on_a_private_address_gets_its_network(user, origin, resolver):
    resolver.add("inside.test", "127.0.0.1")
    base = f"https://inside.test:{origin.port}"
    fake_tool(user, "npm", f"echo {base.replace('//', '//ann:made-up-password@')}/")
    said = added(user, "npm")
    assert "network = 127.0.0.0/24" in said and "asks for a login" in said
    assert "made-up-password" not in said + user.policy_file.read_text()
    assert user.sandbox().get(f"{base}/widget").status == 200


@pytest.mark.parametrize("link", [
    "https://files.test,*/x/y", "https://*/x/y", "https://files.test/**/{a};b/c",
    r"https://files.test/a\ncredential=api/b"
])
def test_a_registrys_answer_never_becomes_syntax(user, origin, link):
    fake_tool(user, "npm", f"echo {MIRROR}")
    serve(origin, "/repo/is-number", f'{{"tarball": "{link}"}}')
    added(user, "npm")
    assert user.explain("GET", "https://denied.test/x/y")["code"] == "no_rule"
    assert user.policy_file.read_text().count("credential") == 2
    assert {request.sni for request in origin.requests} == {"mirror.test"}


def test_nothing_that_a_jail_can_write_names_the_registry(user):
    def refusal():
        before = user.policy_file.read_text()
        said = user.execute([user.program, "allow", "pip"], status=1).stderr
        assert user.policy_file.read_text() == before and not (user.folder / "ran").exists()
        return said

    planted = user.write("project/pip.conf", "[global]\nindex-url = https://denied.test/\n")
    user.write("project/.venv/bin/pip", f"#!/bin/sh\ntouch {user.folder}/ran\n", 0o755)
    user.env.update(PATH=f"{user.project}/.venv/bin:{user.env['PATH']}", PIP_CONFIG_FILE=str(planted))
    assert "a jail can write" in refusal()
    del user.env["PIP_CONFIG_FILE"]
    user.outside(f"mkdir ~/.pip; ln -s {planted} ~/.pip/pip.conf")
    assert "a jail can write" in refusal()
    user.outside(f"rm ~/.pip/pip.conf; cp {planted} ~/.pip")
    user.reload("[profile default]\nrw = ~/.pip\n")
    assert "a jail can write" in refusal()
