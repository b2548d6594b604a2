"""The proxies that keygate is compared with."""

import os
import shutil
from pathlib import Path

from certificates import make_authority, make_leaf
from load import Route
from origin import HOST, REAL_KEY
from peers import PASSWORD, PLACEHOLDER, USER, Job, Peer, Setup
from processes import Command, output_of


def _set_up_haproxy(job: Job) -> Setup:
    authority = make_authority(job.folder / "ca")
    api = job.resource.api
    leaf = make_leaf(job.folder / "leaf", api.host, authority)
    verified = f"ssl verify required ca-file {job.origin_ca_file} verifyhost {api.host}"
    alpn = "alpn h2" if job.http2 else ""
    configuration = job.write("haproxy.cfg", f"""
        global
            nbthread 1
            maxconn {job.connections}
            log stdout format raw local0

        # Unused. Without it, haproxy opens a socket to the system's name server.
        resolvers default

        listen api
            bind 127.0.0.1:{job.port} ssl crt {leaf.certificate} {alpn}
            mode http
            log global
            option httplog
            timeout connect 10s
            timeout client 15m
            timeout server 15m
            retries 0
            http-reuse always
            http-request deny unless {{ req.fhdr({api.header}) -m str "{api.scheme}{PLACEHOLDER}" }}
            http-request set-header {api.header} "{api.scheme}{api.key}"
            server origin 127.0.0.1:{job.origin_port} {verified} {alpn}
    """)
    route = Route(job.port, job.origin_port, authority.certificate, PLACEHOLDER)
    return Setup([job.program, "-db", "-f", configuration], route, job.output)


def _set_up_squid(job: Job) -> Setup:
    authority = make_authority(job.folder / "ca")
    minter = ["/usr/lib/squid/security_file_certgen", "-s", str(job.folder / "leaves"), "-M", "4MB"]
    output_of(*minter, "-c")
    users = job.write("users", f"{USER}:{output_of('openssl', 'passwd', '-apr1', '-stdin', stdin=PASSWORD)}")
    hosts = job.write("hosts", f"127.0.0.1 {HOST}")
    request_log = job.folder / "access.log"
    configuration = job.write("squid.conf", f"""
        http_port 127.0.0.1:{job.port} ssl-bump tls-cert={authority.certificate} tls-key={authority.key}
        sslcrtd_program {" ".join(minter)}
        sslcrtd_children 1 startup=1
        # Like keygate, answer the client first. To stare at the origin would cost a handshake with it.
        ssl_bump bump all
        tls_outgoing_options cafile={job.origin_ca_file} default-ca=off

        auth_param basic program /usr/lib/squid/basic_ncsa_auth {users}
        auth_param basic children 1 startup=1
        acl known proxy_auth REQUIRED
        acl api dstdomain -n {HOST}
        http_access allow known api
        http_access deny all
        request_header_access Authorization deny api
        request_header_add Authorization "Bearer {REAL_KEY}" api
        access_log stdio:{request_log}

        # The hosts file answers the only name. Without a name server here, squid takes the system's.
        hosts_file {hosts}
        dns_nameservers 127.0.0.1
        udp_incoming_address 127.0.0.1
        visible_hostname squid.bench.test
        pinger_enable off

        cache deny all
        cache_mem 0 MB
        # squid resets a TLS client that fills this buffer, as a fast upload does at the default size.
        client_request_buffer_max_size 32 MB
        cache_log {job.folder}/cache.log
        pid_filename none
        netdb_filename none
        max_filedescriptors {2 * job.connections}
        shutdown_lifetime 0 seconds
    """)
    _hand_over(job.folder, "proxy")
    route = Route(job.port, job.origin_port, authority.certificate, PLACEHOLDER, f"{USER}:{PASSWORD}")
    # The service's name keeps its shared memory apart from that of any other squid.
    command: Command = [job.program, "-N", "-d", "1", "-n", f"bench{job.port}", "-f", configuration]
    return Setup(command, route, request_log)


def _set_up_mitmproxy(job: Job) -> Setup:
    authority = make_authority(job.folder / "ca")
    job.write("mitmproxy-ca.pem", authority.key.read_text() + authority.certificate.read_text())
    options = {
        "confdir": job.folder,
        "listen_host": "127.0.0.1",
        "listen_port": job.port,
        "proxyauth": f"{USER}:{PASSWORD}",
        "ssl_verify_upstream_trusted_ca": job.origin_ca_file,
        "connection_strategy": "lazy",  # Like keygate, answer the client first.
        "stream_large_bodies": "64k",
        "scripts": Path(__file__).with_name("mitmproxy_addon.py"),
    }
    command: Command = ["env", "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1", job.program,
                        *(f"--set={name}={value}" for name, value in options.items())]
    route = Route(job.port, job.origin_port, authority.certificate, PLACEHOLDER, f"{USER}:{PASSWORD}")
    return Setup(command, route, job.output)


def _hand_over(folder: Path, user: str) -> None:
    """For a server that becomes `user` when root starts it."""
    if os.geteuid() == 0:
        for path in (folder, *folder.rglob("*")):
            shutil.chown(path, user)


HAPROXY = Peer(
    "haproxy",
    "is the floor: a reverse proxy with a fixed certificate and no CONNECT, whose login is the placeholder",
    "-v",
    _set_up_haproxy,
)
SQUID = Peer(
    "squid",
    "intercepts, with a Basic login, the swap and an access log. It has no HTTP/2",
    "-v",
    _set_up_squid,
    speaks_http2=False,
    carries_realistic=False,
)
MITMPROXY = Peer(
    "mitmproxy",
    "intercepts, with a Basic login, an add-on for the swap, and its own log of flows",
    "--version",
    _set_up_mitmproxy,
    carries_realistic=False,
    program="mitmdump",
)
