"""The API behind every proxy: nginx, which answers only requests that carry the real key."""

import contextlib
import gzip
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import content
from certificates import Identity, make_authority, make_leaf
from processes import Command, free_ports, output_of, serving
from providers import PLAIN_API, PROVIDERS, Api, Provider

HOST = PLAIN_API.host
REAL_KEY = PLAIN_API.key
KEY_EXCHANGE = "X25519"


@dataclass(frozen=True)
class ModelCall:
    provider: Provider
    body: bytes = field(repr=False)
    events: int  # In its reply.


@dataclass(frozen=True)
class Resource:
    """Something to ask the origin for, and the sizes of the bodies that go each way."""

    path: str
    request_bytes: int = 0
    response_bytes: int = 0
    download: Callable[[], bytes] | None = None  # Makes the response's body, in place of random bytes.
    gzipped: bool = False  # The download is sent with that Content-Encoding.
    call: ModelCall | None = None

    @property
    def api(self) -> Api:
        return self.call.provider.api if self.call else PLAIN_API

    @property
    def is_realistic(self) -> bool:
        """If so, keygate runs with its starter policy."""
        return bool(self.download or self.call)


SMALL = Resource("/small", response_bytes=1 << 10)
NESTED = Resource("/v1/repos/acme/app/small", response_bytes=1 << 10)
LARGE = Resource("/large", response_bytes=16 << 20)
EVENTS = Resource("/events")  # Passes on what the load generator feeds it.
TRICKLE = Resource("/trickle")  # Goes on for hours.
BOMB = Resource("/bomb")  # 64 KiB of gzip, which hold 64 MiB.
UPLOAD = Resource("/upload", request_bytes=16 << 20)


def _download(path: str, make: Callable[[], bytes], gzipped: bool = False) -> Resource:
    return Resource(path, response_bytes=len(make()), download=make, gzipped=gzipped)


SOURCE = _download("/source.py", content.source_download)
JSON = _download("/issues.json", content.json_download)
BASE64 = _download("/base64.txt", content.base64_download)
GZIP = _download("/gzipped.py", content.gzip_download, gzipped=True)


def model_call(provider: Provider, body: bytes, events: int) -> Resource:
    return Resource(provider.path, request_bytes=len(body), call=ModelCall(provider, body, events))


@dataclass(frozen=True)
class Origin:
    port: int  # Speaks only HTTP/1.1.
    http2_port: int  # Answers 505 to anything but HTTP/2.
    ca_file: Path
    # The same name and content, under a CA that no proxy is told about.
    impostor_port: int
    impostor_ca_file: Path
    impostor_log: Path


def version() -> str:
    return output_of("sh", "-c", "nginx -v 2>&1").partition("/")[2].split()[0]


@contextlib.contextmanager
def serving_origin(folder: Path, core: int, connections: int) -> Iterator[Origin]:
    folder.mkdir()
    # Random, because one repeated byte would make the search for the key look too cheap.
    for resource in (SMALL, NESTED, LARGE, SOURCE, JSON, BASE64, GZIP):
        file = folder / resource.path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(resource.download() if resource.download else os.urandom(resource.response_bytes))
    (folder / BOMB.path.lstrip("/")).write_bytes(gzip.compress(b"a" * (64 << 20)))
    trusted, untrusted = make_authority(folder / "trusted"), make_authority(folder / "untrusted")
    port, http2_port, impostor_port, sink_port = free_ports(4)
    origin = Origin(
        port, http2_port, trusted.certificate, impostor_port, untrusted.certificate, folder / "impostor.log"
    )
    identity = make_leaf(folder / "api", HOST, trusted, *(provider.api.host for provider in PROVIDERS))
    sites = (
        _api_site(origin, identity, sink_port)
        + "".join(_provider_site(origin, identity, provider.api) for provider in PROVIDERS)
        + _impostor_site(origin, make_leaf(folder / "impostor", HOST, untrusted))
    )
    (folder / "nginx.conf").write_text(_configuration(folder, connections, sites))
    command: Command = ["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
    with serving(command, [core], port, folder / "output"):
        yield origin


def _configuration(folder: Path, connections: int, sites: str) -> str:
    # Left alone, these are system folders that nginx creates at start.
    spools = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    return f"""
        daemon off;
        master_process off;
        pid nginx.pid;
        # nginx starts to drop idle connections well before it reaches this limit.
        events {{ worker_connections {2 * connections}; }}
        http {{
            {" ".join(f"{spool}_temp_path spool;" for spool in spools)}
            root {folder};
            access_log off;
            server_names_hash_bucket_size 128;
            open_file_cache max=8;
            default_type application/octet-stream;
            types {{ text/x-python py; application/json json; text/plain txt; }}
            keepalive_requests 1000000000;
            keepalive_timeout 1h;
            ssl_protocols TLSv1.3;
            ssl_ecdh_curve {KEY_EXCHANGE};
            ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
            {sites}
        }}
    """


def _api_site(origin: Origin, identity: Identity, sink_port: int) -> str:
    guarded = f"""
        ssl_certificate {identity.certificate};
        ssl_certificate_key {identity.key};
        if ($http_authorization != "Bearer {REAL_KEY}") {{ return 401; }}
    """
    return f"""
        server {{
            listen 127.0.0.1:{origin.http2_port} ssl http2;
            {guarded}
            if ($server_protocol != "HTTP/2.0") {{ return 505; }}
        }}
        server {{
            listen 127.0.0.1:{origin.port} ssl;
            {guarded}

            location = {TRICKLE.path} {{
                try_files {LARGE.path} =404;
                limit_rate 512;
            }}

            location = {BOMB.path} {{
                add_header Content-Encoding gzip;
            }}

            location = {GZIP.path} {{
                add_header Content-Encoding gzip;
            }}

            location = {EVENTS.path} {{
                proxy_pass http://127.0.0.1:$http_feed_port;
                proxy_buffering off;
            }}

            # "return" would answer at once. Passing the request on makes nginx read all of it first.
            location = {UPLOAD.path} {{
                client_max_body_size {UPLOAD.request_bytes};
                client_body_buffer_size {UPLOAD.request_bytes};
                proxy_pass http://127.0.0.1:{sink_port};
                proxy_pass_request_body off;
                proxy_set_header Content-Length "";
            }}
        }}
        server {{
            listen 127.0.0.1:{sink_port};
            return 200 "";
        }}
    """


def _provider_site(origin: Origin, identity: Identity, api: Api) -> str:
    """It reads the whole call, and then passes on the events that the load generator feeds it."""
    return f"""
        server {{
            listen 127.0.0.1:{origin.port} ssl;
            server_name {api.host};
            ssl_certificate {identity.certificate};
            ssl_certificate_key {identity.key};
            if ($http_{api.header.lower().replace("-", "_")} != "{api.scheme}{api.key}") {{ return 401; }}
            client_max_body_size {UPLOAD.request_bytes};
            client_body_buffer_size {UPLOAD.request_bytes};
            location / {{
                proxy_pass http://127.0.0.1:$http_feed_port;
                proxy_pass_request_body off;
                proxy_set_header Content-Length "";
                proxy_buffering off;
            }}
        }}
    """


def _impostor_site(origin: Origin, identity: Identity) -> str:
    return f"""
        server {{
            listen 127.0.0.1:{origin.impostor_port} ssl http2;
            ssl_certificate {identity.certificate};
            ssl_certificate_key {identity.key};
            access_log {origin.impostor_log};
        }}
    """
