"""pip, and the Python libraries other than requests and urllib, in a sandbox's environment."""

import io
import sys
import zipfile
from hashlib import sha256

from websockets.frames import Opcode
from websockets.server import ServerConnection

from harness import api_with, basic, head


def wheel():
    info = "greeting-1.0.dist-info"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("greeting.py", "print('hello')\n")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return content.getvalue()


def logins(origin):
    return {request.headers["Authorization"] for request in origin.requests}


def test_pip_installs_from_a_private_index(gate, origin):
    content, path = wheel(), "/files/greeting-1.0-py3-none-any.whl"
    page = f'<!DOCTYPE html><a href="{path}#sha256={sha256(content).hexdigest()}">greeting</a>'
    origin.on("/simple/greeting/", lambda request: request.reply(page, headers={"Content-Type": "text/html"}))
    origin.on(path, lambda request: request.reply(content))
    done = gate.launch().run("sh", "-ec", f"""
        export PIP_CONFIG_FILE=/dev/null # This machine's settings may name other indexes.
        {sys.executable} -m pip install --quiet --disable-pip-version-check --target . \
            --index-url "https://__token__:$API@api.test/simple" greeting
        {sys.executable} -m greeting
    """)
    assert done.stdout == "hello\n"
    assert origin.targets == ["/simple/greeting/", path]
    assert logins(origin) == {basic("__token__", gate.keys["api"])}


def test_httpx_gets_its_key_swapped_in_both_http_versions(gate, origin):
    done = gate.launch().run(sys.executable, "-c", """if True:
        import os, httpx
        headers = {"Authorization": "Bearer " + os.environ["API"]}
        for http2 in False, True:
            with httpx.Client(http2=http2, headers=headers) as client:
                response = client.post("https://api.test/", content=iter([b"one", b"two"]))
                print(response.http_version, response.text, client.get("https://denied.test/").status_code)
    """)
    assert done.stdout.splitlines() == ["HTTP/1.1 ok 403", "HTTP/2 ok 403"]
    assert [request.body for request in origin.requests] == [b"onetwo"] * 2
    assert logins(origin) == {f"Bearer {gate.keys['api']}"}


def test_aiohttp_with_trust_env_gets_its_key_swapped(gate, origin):
    done = gate.launch().run(sys.executable, "-c", """if True:
        import asyncio, os, aiohttp

        async def main():
            async with aiohttp.ClientSession(trust_env=True) as session:
                headers = {"Authorization": "Bearer " + os.environ["API"]}
                async with session.post("https://api.test/", headers=headers, json={"n": 1}) as response:
                    print(await response.text())

        asyncio.run(main())
    """)
    assert done.stdout == "ok\n"
    assert origin.last.body == b'{"n": 1}'
    assert logins(origin) == {f"Bearer {gate.keys['api']}"}


def echo_messages(request):
    server = ServerConnection()
    server.receive_data(head(f"GET {request.target} HTTP/1.1", request.headers.items))
    server.send_response(server.accept(*server.events_received()))
    while True:
        for data in server.data_to_send():
            if not data:
                request.hang_up()
                return
            request.send(data)
        data = request.wire.read_some()
        if not data:
            return
        server.receive_data(data)
        for frame in server.events_received():
            if frame.opcode is Opcode.TEXT:
                server.send_text(frame.data)


def test_websockets_on_a_connected_socket_gets_its_key_swapped(gate, origin):
    origin.on("/socket", echo_messages)
    done = gate.launch(api_with(rule="websocket = yes")).run(sys.executable, "-c", """if True:
        import asyncio, base64, http.client, os, urllib.parse, websockets.legacy.client

        proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
        login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
        tunnel = http.client.HTTPConnection(proxy.hostname, proxy.port)
        tunnel.set_tunnel("api.test", 443, {"Proxy-Authorization": "Basic " + login})
        tunnel.connect()

        async def main():
            async with websockets.legacy.client.connect(
                "wss://api.test/socket", sock=tunnel.sock, server_hostname="api.test",
                extra_headers={"Authorization": "Bearer " + os.environ["API"]},
            ) as socket:
                await socket.send("hello")
                print(await socket.recv())
            print(socket.close_code)

        asyncio.run(main())
    """)
    assert done.stdout.split() == ["hello", "1000"]
    assert logins(origin) == {f"Bearer {gate.keys['api']}"}
