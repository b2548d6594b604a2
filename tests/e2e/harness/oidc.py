"""An OpenID Connect provider, made of Authlib's server, on a TLS port of its own."""

import dataclasses
import json
import re
import secrets
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

from authlib.jose import JsonWebKey, jwt
from authlib.oauth2 import AuthorizationServer, rfc7636
from authlib.oauth2.rfc6749 import OAuth2Error
from authlib.oauth2.rfc6750 import BearerTokenGenerator
from authlib.oidc.core import OpenIDCode, UserInfo

from . import oauth
from .oauth import CLIENT_ID
from .waiting import PATIENCE

KEY_KINDS = {"RS256": ("RSA", 2048), "PS256": ("RSA", 2048), "ES256": ("EC", "P-256"),
             "ES384": ("EC", "P-384"), "ES512": ("EC", "P-521"), "EdDSA": ("OKP", "Ed25519")}
ENDPOINTS = {"/device": "device_authorization", "/revoke": "revocation"}
PEOPLE = """
    [identity leads]
    issuer = corp
    domain = example.com
    claim = groups = leads
    role = approver
    owner = {user}

    [identity engineers]
    issuer = corp
    domain = example.com
    claim = groups = eng, ops
    role = developer
    owner = {user}
    profile = default
    max_ttl = 2h
"""


def person(name, *groups, domain="example.com"):
    """The claims of someone who works here."""
    return {"sub": f"id-of-{name}", "email": f"{name}@{domain}", "email_verified": True, "groups": groups}


@dataclasses.dataclass
class Client(oauth.Client):
    server_host: str

    def check_redirect_uri(self, uri):
        return re.fullmatch(rf"http://127\.0\.0\.1:\d+/keygate/{re.escape(self.server_host)}", uri)


@dataclasses.dataclass
class Code(oauth.Code):
    user: dict
    nonce: str

    def get_nonce(self):
        return self.nonce

    def get_auth_time(self):
        return self.user["auth_time"]

    def get_acr(self):
        return None

    get_amr = get_acr


class CodeGrant(oauth.CodeGrant):
    def save_authorization_code(self, code, request):
        asked = request.data
        self.server.codes[code] = Code(request.redirect_uri, request.scope, asked["code_challenge"],
                                       asked["code_challenge_method"], request.user, asked["nonce"])

    def authenticate_user(self, code):
        return code.user


class RefreshGrant(oauth.RefreshGrant):
    def authenticate_user(self, token):
        return token.user


class DeviceEndpoint(oauth.DeviceEndpoint):
    def get_verification_uri(self):
        return f"{self.server.url}/activate"


class IdTokens(OpenIDCode):
    """Authlib's check of the nonce, and an ID token with each grant's answer."""

    def __init__(self, provider):
        super().__init__(require_nonce=True)
        self.provider = provider

    def exists_nonce(self, _nonce, _request):
        return False

    def get_jwt_config(self, *_):
        algorithm, key = self.provider.signer
        return {"key": key, "alg": algorithm, "iss": self.provider.url, "exp": self.provider.lifetime}

    def generate_user_info(self, user, _scope):
        return UserInfo({**user, **self.provider.overrides})

    def add_to(self, answer, user):
        """For the grants that Authlib's extension does not serve."""
        claims = {name: value for name, value in user.items()
                  if name != "auth_time" or self.provider.keeps_auth_time}
        answer["id_token"] = self.provider.token(**{"aud": CLIENT_ID, **claims, **self.provider.overrides})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        with self.server.provider.lock:
            body, status, headers = self.server.provider.answer(self.command, self.path, form)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body), "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    def server_bind(self):
        self.socket.bind(self.server_address)  # without looking up its own name
        self.server_address = self.socket.getsockname()

    def finish_request(self, request, client_address):
        with self.tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


class Provider(AuthorizationServer):
    """It listens on `host`, with a certificate from `authority`. Its one client is public, and is
    registered for the keygate whose URL has the host `server_host`.

    `overrides` go into each ID token and `metadata` into discovery. `paths` lists what was asked for.
    """

    def __init__(self, authority, host="127.0.0.1", port=0, server_host="127.0.0.1"):
        super().__init__()
        self.authority, self.client, self.lock = authority, Client(None, server_host), threading.RLock()
        self.lifetime, self.is_down, self.keeps_auth_time = 3600, False, True
        self.tokens, self.paths, self.codes, self.decisions, self.device = [], [], {}, {}, None
        self.overrides, self.metadata, self.published, self.users = {}, {}, [], {}
        self.rotate()
        self.id_tokens = IdTokens(self)
        self.register_token_generator("default", BearerTokenGenerator(
            lambda **_: secrets.token_hex(20), lambda **_: secrets.token_hex(20), lambda *_: self.lifetime))
        self.register_grant(CodeGrant, [rfc7636.CodeChallenge(required=True), self.id_tokens])
        self.register_grant(RefreshGrant)
        self.register_grant(oauth.DeviceGrant)
        self.register_endpoint(DeviceEndpoint)
        self.register_endpoint(oauth.Revocation)

        self._listener = Listener((host, port), Handler)
        self._listener.provider, self._listener.tls = self, authority.server_context(host)
        self.url = f"https://{host}:{self._listener.server_address[1]}"
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()

    def section(self, name="corp"):
        """The policy's section that trusts it. More keys may follow."""
        return f"[issuer {name}]\nurl = {self.url}\nclient_id = {CLIENT_ID}\ntenant = private\n"

    # Keys and tokens

    def rotate(self, algorithm="ES256"):
        """Publishes one more key, and signs with that from now on."""
        key = JsonWebKey.generate_key(*KEY_KINDS[algorithm], {"kid": secrets.token_hex(4)}, is_private=True)
        self.signer = algorithm, key
        self.published.append(key)

    def key_set(self):
        return {"keys": [key.as_dict(is_private=False) for key in self.published]}

    def token(self, header=(), **claims):
        """A signed token, as a cluster or a CI service hands out. A claim that is None is left out."""
        algorithm, key = self.signer
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + self.lifetime, **claims}
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode({"alg": algorithm, **dict(header)}, present, key, check=False).decode()

    # The person

    def browse(self, url, claims):
        """Opens the address that `keygate login` printed, as that person. It follows the redirect to
        loopback, so call it in the laptop's network. Gives the last page."""
        tls = ssl.create_default_context(cafile=self.authority.root_file)
        self.users[claims["sub"]] = claims
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=tls))
        with opener.open(f"{url}&{urlencode({'user': claims['sub']})}", timeout=PATIENCE) as page:
            return page.read().decode()

    def log_in(self, command, claims, status=0, **options):
        """Runs a `keygate login`, with Popen's options, and plays the person. Gives all that it printed."""
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, **options) as process:
            try:
                said = process.stdout.readline() + process.stdout.readline()
                if code := re.search(r"enter the code (\S+)", said):
                    self.decisions[code[1]] = {**claims, "auth_time": int(time.time())}, True
                elif url := re.search(r"^  (https://\S+)", said, re.MULTILINE):
                    self.browse(url[1], claims)
                process.wait(PATIENCE)
                said += process.stdout.read()
            finally:
                process.kill()
        assert process.returncode == status, said
        return said

    # What Authlib asks of a server

    def query_client(self, client_id):
        return self.client if client_id == CLIENT_ID else None

    def save_token(self, token, request):
        self.tokens.append(oauth.Token(token["access_token"], token.get("refresh_token"), token["scope"]))
        self.tokens[-1].user = request.user
        if request.grant_type != "authorization_code":
            self.id_tokens.add_to(token, request.user)

    def find(self, text):
        return next((token for token in self.tokens if text == token.refresh), None)

    def create_oauth2_request(self, request):
        return request

    def handle_response(self, status, body, headers):
        return json.dumps(body), status, dict(headers)

    def send_signal(self, *_, **__):
        pass

    # HTTP

    def discovery(self):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys",
                 "device_authorization_endpoint": "device", "revocation_endpoint": "revoke"}
        return {"issuer": self.url, **{name: f"{self.url}/{path}" for name, path in paths.items()},
                "scopes_supported": ["openid", "email", "groups", "offline_access"], **self.metadata}

    def authorize(self, request, name):
        try:
            return self.create_authorization_response(
                request, {**self.users[name], "auth_time": int(time.time())})
        except OAuth2Error as error:
            return self.handle_error_response(request, error)

    def answer(self, method, target, form):
        path, _, query = target.partition("?")
        self.paths.append(path)
        request = oauth.new_request(method, self.url + target, form or None, {})
        pages = {"/.well-known/openid-configuration": self.discovery, "/keys": self.key_set}
        if self.is_down:
            return '{"error": "temporarily_unavailable"}', 503, {}
        if path in pages:
            return json.dumps(pages[path]()), 200, {"Content-Type": "application/json"}
        if path == "/authorize":
            return self.authorize(request, dict(parse_qsl(query))["user"])
        if path == "/token":
            return self.create_token_response(request)
        return self.create_endpoint_response(ENDPOINTS[path], request) if path in ENDPOINTS else ("", 404, {})
