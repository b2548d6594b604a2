"""Mocks of the logins that Claude Code and Codex use for a subscription. Every token is made up."""

import secrets
import time
from urllib.parse import parse_qs

import jwt

from .models import body_of, reply_json

OPENAI_CLAIM = "https://api.openai.com/auth"


def fields_of(request):
    if "json" in request.headers["Content-Type"]:
        return body_of(request)
    return {name: values[0] for name, values in parse_qs(request.body.decode()).items()}


class Subscription:
    """`access` has the access tokens that it has issued. It renews one only for its latest refresh token."""

    def __init__(self, gate):
        self.gate, self.access, self.refresh, self.grants = gate, [], None, []
        self.lifetime = 3600

    def _grant(self, request):
        fields = fields_of(request)
        self.grants.append(fields["grant_type"])
        if fields["grant_type"] != "authorization_code" and fields.get("refresh_token", "") != self.refresh:
            reply_json(request, {"error": "invalid_grant"}, 400)
            return
        self.refresh = self.gate.new_key()
        answer = {"token_type": "Bearer", "refresh_token": self.refresh, "expires_in": self.lifetime}
        answer.update(self._tokens())
        self.access.append(answer["access_token"])
        reply_json(request, answer)


class ClaudeLogin(Subscription):
    def __init__(self, gate, origin):
        super().__init__(gate)
        profile = {"account": {"uuid": "a1", "email": "ann@example.test", "display_name": "Ann"},
                   "organization": {"uuid": "o1", "organization_type": "claude_max"}}
        origin.on("/v1/oauth/token", self._grant)
        origin.on("/api/oauth/profile", lambda request: reply_json(request, profile))
        origin.on("/api/oauth/claude_cli/roles",
                  lambda request: reply_json(request, {"organization_role": "user"}))

    def _tokens(self):
        return {
            "access_token": self.gate.new_key(f"sk-ant-oat01-made-up-{secrets.token_hex(16)}"), "scope":
            "user:inference user:profile", "account": {"uuid": "a1", "email_address":
                                                       "ann@example.test"}, "organization": {"uuid": "o1"}
        }


class ChatGptLogin(Subscription):
    def __init__(self, gate, origin):
        super().__init__(gate)
        code = {"device_auth_id": "d1", "user_code": "ABCD-1234", "interval": "1"}
        granted = {"authorization_code": "c1", "code_challenge": "x", "code_verifier": "y"}
        origin.on("/api/accounts/deviceauth/usercode", lambda request: reply_json(request, code))
        origin.on("/api/accounts/deviceauth/token", lambda request: reply_json(request, granted))
        account = {"id": "acct-1", "workspace_backend_origin": "https://chatgpt.com",
                   "account_routing_override": "NO_CONSTRAINT"}
        origin.on("/backend-api/wham/accounts/check",
                  lambda request: reply_json(request, {"accounts": [account]}))
        origin.on("/oauth/token", self._grant)
        origin.on("/backend-api/codex/models", lambda request: reply_json(request, {"models": []}))

    def _jwt(self):
        claims = {
            "exp": int(time.time()) + self.lifetime, "email": "ann@example.test", "jti": secrets.token_hex(),
            OPENAI_CLAIM: {"chatgpt_account_id": "acct-1", "chatgpt_plan_type": "plus", "groups": ["staff"]}
        }
        return self.gate.new_key(jwt.encode(claims, secrets.token_hex(), "HS256"))

    def _tokens(self):
        return {"access_token": self._jwt(), "id_token": self._jwt()}
