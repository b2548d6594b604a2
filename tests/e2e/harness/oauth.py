"""An OAuth provider at auth.test, made of Authlib's server. Its API at api.test takes only live tokens."""

import dataclasses
import json
import re
import subprocess
import threading
import time
from urllib.parse import parse_qsl, unquote
from urllib.request import ProxyHandler, build_opener

from authlib.oauth2 import AuthorizationServer, OAuth2Request, rfc6749, rfc7009, rfc7636, rfc8628
from authlib.oauth2.rfc6749 import ClientMixin, grants
from authlib.oauth2.rfc6750 import BearerTokenGenerator

from .waiting import PATIENCE

CLIENT_ID = "keygate-test"
LOGINS = ["client_secret_basic", "client_secret_post", "none"]
CREDENTIAL = f"""
    type = oauth2
    client_id = {CLIENT_ID}
    token_url = https://auth.test/token
"""


@dataclasses.dataclass
class Client(ClientMixin):
    secret: str | None

    def get_client_id(self):
        return CLIENT_ID

    def get_allowed_scope(self, scope):
        return scope

    def check_redirect_uri(self, uri):
        return re.fullmatch(r"http://127\.0\.0\.1:\d+/callback", uri)

    def check_client_secret(self, secret):
        return unquote(secret) == self.secret  # RFC 6749, section 2.3.1, which Authlib leaves to us.

    def check_endpoint_auth_method(self, method, _endpoint):
        return (method == "none") == (self.secret is None)

    def check_response_type(self, kind):
        return kind == "code"

    def check_grant_type(self, _kind):
        return True


@dataclasses.dataclass
class Token:
    access: str | None
    refresh: str | None
    scope: str
    expires: float = 0
    is_spent: bool = False
    is_revoked: bool = False

    def check_client(self, _client):
        return True

    def get_scope(self):
        return self.scope

    def get_expires_in(self):
        return None


@dataclasses.dataclass
class Code:
    redirect_uri: str
    scope: str
    code_challenge: str
    code_challenge_method: str

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope


class CodeGrant(grants.AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = LOGINS

    def save_authorization_code(self, code, request):
        self.server.codes[code] = Code(request.redirect_uri, request.scope, request.data["code_challenge"],
                                       request.data["code_challenge_method"])

    def query_authorization_code(self, code, _client):
        return self.server.codes.get(code)

    def delete_authorization_code(self, _code):
        self.server.codes.clear()

    def authenticate_user(self, _code):
        return "user"


class RefreshGrant(grants.RefreshTokenGrant):
    """Each refresh token works once."""

    TOKEN_ENDPOINT_AUTH_METHODS = LOGINS
    INCLUDE_NEW_REFRESH_TOKEN = True

    def authenticate_refresh_token(self, text):
        token = self.server.find(text)
        return token if token and not token.is_spent and not token.is_revoked else None

    def authenticate_user(self, _token):
        return "user"

    def revoke_old_credential(self, token):
        token.is_spent = True


class OwnGrant(grants.ClientCredentialsGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = LOGINS[:2]


class DeviceGrant(rfc8628.DeviceCodeGrant):
    def query_device_credential(self, code):
        return self.server.device if code == self.server.device["device_code"] else None

    def query_user_grant(self, user_code):
        return self.server.decisions.get(user_code)

    def should_slow_down(self, _credential):
        return False


class DeviceEndpoint(rfc8628.DeviceAuthorizationEndpoint):
    INTERVAL = 1

    def get_verification_uri(self):
        return "https://auth.test/activate"

    def save_device_credential(self, client_id, scope, data):
        self.server.device = rfc8628.DeviceCredentialDict(data, client_id=client_id, scope=scope)


class Revocation(rfc7009.RevocationEndpoint):
    CLIENT_AUTH_METHODS = LOGINS

    def query_token(self, text, _hint):
        return self.server.find(text)

    def revoke_token(self, token, _request):
        token.is_revoked = True


def new_request(method, url, form=None, headers=None):
    """Since its version 1.6, Authlib leaves reading the parameters to a subclass."""
    if not hasattr(rfc6749, "OAuth2Payload"):
        return OAuth2Request(method, url, form, headers)
    query = dict(parse_qsl(url.partition("?")[2]))
    kind = type("Request", (OAuth2Request,), {"args": query, "form": form or {}})
    request = kind(method, url, headers=headers)
    request.payload = rfc6749.requests.BasicOAuth2Payload({**query, **request.form})
    return request


class Provider(AuthorizationServer):
    """Clear `answering` to hold its answers back, once it has acted. Set `is_down` to have it answer 503."""

    def __init__(self, gate, origin):
        super().__init__()
        self.gate, self.client = gate, Client(gate.new_key() + "+/ :")
        self.lifetime, self.is_down, self.answering = 3600, False, threading.Event()
        self.tokens, self.calls, self.codes, self.decisions, self.device = [], [], {}, {}, None
        self.answering.set()
        self.register_token_generator("default", BearerTokenGenerator(
            lambda **_: gate.new_key(), lambda **_: gate.new_key(), lambda *_: self.lifetime))
        self.register_grant(CodeGrant, [rfc7636.CodeChallenge(required=True)])
        for grant in [RefreshGrant, OwnGrant, DeviceGrant]:
            self.register_grant(grant)
        for endpoint in [DeviceEndpoint, Revocation]:
            self.register_endpoint(endpoint)
        gate.hosts["auth.test"] = origin.address
        for path, name in [("/token", None), ("/device", "device_authorization"), ("/revoke", "revocation")]:
            origin.on(path, lambda request, name=name: self.serve(request, name))
        origin.on("/", self.serve_api)

    def query_client(self, client_id):
        return self.client if client_id == CLIENT_ID else None

    def save_token(self, token, _request):
        self.tokens.append(Token(token["access_token"], token.get("refresh_token"), token.get("scope", ""),
                                 time.time() + token["expires_in"]))

    def create_oauth2_request(self, request):
        return request

    def handle_response(self, status, body, headers):
        return json.dumps(body), status, dict(headers)

    def send_signal(self, *_, **__):
        pass

    def find(self, text):
        return next((token for token in self.tokens if text in (token.access, token.refresh)), None)

    def serve(self, request, endpoint):
        form = dict(parse_qsl(request.body.decode()))
        headers = {"Authorization": request.headers.get("authorization")}
        asked = new_request(request.method, f"https://auth.test{request.target}", form, headers)
        if self.is_down:
            answer = '{"error": "temporarily_unavailable"}', 503
        elif endpoint:
            answer = self.create_endpoint_response(endpoint, asked)
        else:
            answer = self.create_token_response(asked)
        self.calls.append({"path": request.path, **form})
        self.answering.wait(PATIENCE)
        request.reply(*answer)

    def serve_api(self, request):
        token = self.find((request.headers.get("authorization") or "").removeprefix("Bearer "))
        request.reply(status=200 if token and not token.is_revoked and time.time() < token.expires else 401)

    def secret(self):
        """What a person who has logged in elsewhere would store."""
        self.tokens.append(Token(None, self.gate.new_key(), "read"))
        return json.dumps({"client_secret": self.client.secret, "refresh_token": self.tokens[-1].refresh})

    def consent(self, url, user="user"):
        """Where a browser is sent once its user has decided."""
        return self.create_authorization_response(new_request("GET", url), user)[2]["Location"]


def browse(url):
    with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as page:
        return page.read().decode()


class Login:
    """`keygate secret login api`, up to where it waits for a person."""

    def __init__(self, gate, client_secret, *flags):
        self.gate, pipe = gate, subprocess.PIPE
        self.process = subprocess.Popen(gate.command("secret", "login", "api", *flags), env=gate.env,
                                        stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        self.process.stdin.write(f"{client_secret or ''}\n")
        self.process.stdin.close()
        self.prompt = ""
        while "Waiting" not in self.prompt:
            line = self.process.stderr.readline()
            assert line, self.prompt
            self.prompt += line
        self.url = re.search(r"https://\S+", self.prompt)[0]

    def finish(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.process.stderr.read()
        output = self.process.stdout.read() + self.process.stderr.read()
        self.gate.outputs.append(self.prompt + output)
        return output
