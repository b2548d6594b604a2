"""h2load through keygate to nginx."""

import contextlib
import re
import socket
import subprocess
import threading

from .certificates import Authority
from .ports import closed_port
from .waiting import PATIENCE, wait_for

NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    map_hash_bucket_size 128;
    server {{
        listen {address} ssl {http2} backlog=4096 reuseport;
        ssl_certificate {leaf};
        ssl_certificate_key {leaf};
        if ($http_authorization != "Bearer {key}") {{ return 401; }}
        if ($server_protocol != "{protocol}") {{ return 505; }}
        return 200 ok;
    }}
}}
"""


def accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@contextlib.contextmanager
def nginx(folder, authority: Authority, protocol, key):
    """Yields the address of an api.test that answers 200 only to `key` over `protocol`."""
    with closed_port() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        address = "%s:%d" % reserved.getsockname()
        (folder / "nginx.conf").write_text(NGINX_CONF.format(
            address=address, http2="http2" if protocol == "HTTP/2.0" else "", protocol=protocol, key=key,
            leaf=authority.mint(["api.test"], 30)))
        process = subprocess.Popen(["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        try:
            wait_for(lambda: accepts(reserved.getsockname()), "nginx to listen")
            yield address
        finally:
            process.terminate()
            process.wait()


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def forwarder(agent):
    """Yields an address whose connections lead into tunnels to api.test, since h2load knows no proxy."""
    def accept():
        with contextlib.suppress(OSError):
            while True:
                near, _ = listener.accept()
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                agent.gate.connections.append(near)
                far = agent.tunnel(tls=False).sock
                far.settimeout(None)
                for ends in [(near, far), (far, near)]:
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield "%s:%d" % listener.getsockname()
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def h2load(agent, connections, streams, requests):
    """Returns the report's counts by name: `succeeded`, `errored`, `2xx` and so on."""
    with forwarder(agent) as address:
        report = subprocess.run(
            ["h2load", f"-c{connections}", f"-m{streams}", f"-n{requests}", f"--connect-to={address}",
             "-H", f"authorization: Bearer {agent.placeholder()}", "https://api.test/"],
            capture_output=True, text=True, check=True, timeout=4 * PATIENCE).stdout
    assert "Application protocol: h2" in report, report
    lines = " ".join(re.findall(r"^(?:requests|status codes): (.*)", report, re.MULTILINE))
    return {name: int(count) for count, name in re.findall(r"(\d+) (\w+)", lines)}
