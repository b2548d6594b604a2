"""keygate, as the benchmark sets it up, and its variants."""

import functools
import json
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from load import Route
from origin import HOST, REAL_KEY
from peers import USER, Job, Peer, Setup
from policies import decoy_names, decoy_sections, key_names, key_sections, key_variable, profile_sections
from processes import output_of
from providers import PLAIN_API, PROVIDERS, made_up_key

REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Scale:
    workers: int = 1
    rules: int = 1  # Only the last matches.
    hosts: int | None = None  # Names under HOST, over which the connections are spread.
    keys: int = 1  # The others are for hosts of their own, unless they share this one.
    keys_share_host: bool = False
    keys_in_profile: bool = True  # Otherwise the others are only stored.
    profiles: int = 0  # Beside the one in use, and with as many more rules.
    profiles_share_rules: bool = False  # Each has all those rules, and not just one.


def build_keygate() -> Path:
    for script, *words in (("install-packages", "build", "bench"), ("build", "release")):
        subprocess.run([REPOSITORY / "tools" / script, *words], stdout=sys.stderr, check=True)
    return REPOSITORY / "build/release/keygate"


def make_keygate_home(
    job: Job, scale: Scale = Scale(), store: str = "", master_key: Path | None = None, more: str = ""
) -> None:
    """Without `store`, a URL, it has SQLite. `more` follows the lines under [hosts]."""
    job.home.mkdir(mode=0o700)
    if master_key:
        shutil.copy(master_key, job.home)
    names = [f"h{number}.{HOST}" for number in range(scale.hosts)] if scale.hosts else [HOST]
    hosts = [f"{name}:{job.origin_port}" for name in names]
    pins = "".join(f"{host} = 127.0.0.1\n" for host in hosts)
    others = decoy_sections(scale.rules - 1, job.origin_port)
    others += key_sections(scale.keys - 1, hosts[0] if scale.keys_share_host else None)
    others += profile_sections(scale.profiles, scale.profiles_share_rules)
    key_rules = key_names(scale.keys - 1) if scale.keys_in_profile else []
    job.write("home/keygate.ini", textwrap.dedent(f"""
        [proxy]
        listen = 127.0.0.1:{job.port}
        workers = {scale.workers}
        upstream_ca = {job.origin_ca_file}
        {store and f"store = {store}"}

        [credential api]
        host = {", ".join(hosts)}
        env = API_KEY

        [rule api]
        host = {", ".join(hosts)}
        credential = api

        [profile default]
        rules = {", ".join([*decoy_names(scale.rules - 1), *key_rules, "api"])}
        max_connections = {job.connections}

        [hosts]
    """) + pins + more + others)
    output_of(*job.keygate, "init")
    if names := key_names(scale.keys - 1):
        lines = "".join(f"{key_variable(name)}={made_up_key(f'{name}-', 60)}\n" for name in names)
        output_of(*job.keygate, "secret", "import", job.write("keys.env", lines))


def _make_starter_home(job: Job) -> None:
    """The policy that `keygate init` writes, with a key for each service, a budget, and the plain API."""
    output_of(*job.keygate, "init")
    policy = job.home / "keygate.ini"
    plain = f"{HOST}:{job.origin_port}"
    settings = f"listen = 127.0.0.1:{job.port}\nworkers = 1\nupstream_ca = {job.origin_ca_file}"
    text = re.sub("(?m)^listen = .*", settings, policy.read_text())
    text = re.sub("(?m)^rules = .*", rf"\g<0>, {PLAIN_API.name}\nbudget = 1m USD/d", text)
    policy.write_text(text + textwrap.dedent(f"""
        [price any]
        model = *
        input = 3
        output = 15

        [credential {PLAIN_API.name}]
        host = {plain}
        env = {PLAIN_API.variable}

        [rule {PLAIN_API.name}]
        host = {plain}
        credential = {PLAIN_API.name}

        [hosts]
        {plain} = 127.0.0.1
    """) + "".join(f"{each.api.host} = 127.0.0.1:{job.origin_port}\n" for each in PROVIDERS))
    keys = {each.api.name: each.api.key for each in PROVIDERS} | {"github": made_up_key("ghp_madeup", 40)}
    for name, key in keys.items():
        output_of(*job.keygate, "secret", "add", name, stdin=key)


def create_sandbox(job: Job, name: str, *flags: str) -> Route:
    sandbox = json.loads(output_of(*job.keygate, "sandbox", "create", name, "--format", "json", *flags))
    proxy = urlsplit(sandbox["HTTPS_PROXY"])
    login = f"{proxy.username}:{proxy.password}"
    placeholder = sandbox[job.resource.api.variable]
    return Route(job.port, job.origin_port, job.home / "public/ca.pem", placeholder, login)


def enrol(job: Job, name: str = USER) -> Setup:
    """Stores the key in a keygate's home, and makes a sandbox."""
    output_of(*job.keygate, "secret", "add", "api", stdin=REAL_KEY)
    return Setup([*job.keygate, "serve"], create_sandbox(job, name), job.home / "audit.jsonl")


def _set_up(job: Job, scale: Scale = Scale()) -> Setup:
    if job.resource.is_realistic:
        _make_starter_home(job)
    else:
        make_keygate_home(job, scale)
    setup = enrol(job)
    return replace(setup, route=replace(setup.route, hosts=scale.hosts), cores=scale.workers)


KEYGATE = Peer(
    "keygate",
    "intercepts, with a login, the swap and the chained audit log."
    " Scrubbing is on: it searches requests and responses for keys, which the others do not",
    "--version",
    _set_up,
)


def variant(name: str, scale: Scale = Scale(), connections: int | None = None, reloads: int = 0) -> Peer:
    set_up = functools.partial(_set_up, scale=scale)
    return replace(
        KEYGATE, name=name, set_up=set_up, decoys=scale.rules - 1, connections=connections, reloads=reloads
    )
