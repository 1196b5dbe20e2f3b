"""Remote parties, scripted: an OIDC issuer, and a strict OAuth provider with an API behind it."""

import asyncio
import base64
import hashlib
import re
import secrets
import time
from urllib.parse import parse_qsl

import httpx
from aiohttp import web
from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

from tests.support.api import MockApi

CLIENT_SECRET = "the-oauth-clients-secret"


class OidcIssuer(MockApi):
    def __init__(self):
        super().__init__()
        self.keys = [RSAKey.generate_key(2048, auto_kid=True)]
        self.route("GET", "/.well-known/openid-configuration", json={"jwks_uri": f"{self.url}/keys"})
        self.route("GET", "/keys", handler=self._publish)

    async def _publish(self, _request):
        return web.json_response({"keys": [key.as_dict(private=False) for key in self.keys]})

    def token(self, *roles, key=None, header=None, **claims):
        key = key or self.keys[0]
        usual = {"iss": self.url, "aud": ["other", "tinsmith"], "sub": "u1", "exp": int(time.time()) + 600}
        claims = {**usual, "realm_access": {"roles": roles}, **claims}
        header = {"alg": "ES256" if isinstance(key, ECKey) else "RS256", "kid": key.kid, **(header or {})}
        return jwt.encode(header, {name: value for name, value in claims.items() if value is not None}, key)


class OAuthProvider(MockApi):
    """Each refresh token works once. `/me` names the user, and echoes the token."""

    def __init__(self):
        super().__init__()
        self.access, self.refresh, self._codes = {}, {}, {}
        self.lifetime, self.delay, self.down = 3600, 0, False
        self.route("POST", "/token", handler=self._token)
        self.route("GET", "/me", handler=self._me)

    @property
    def spec(self):
        flow = {"authorizationUrl": "/authorize", "tokenUrl": "/token", "scopes": {"read": ""}}
        return oauth_spec(self.url, {"authorizationCode": flow, "clientCredentials": flow})

    def grants(self, kind):
        forms = [dict(parse_qsl(request.body.decode())) for request in self.writes]
        return [form for form in forms if form.get("grant_type") == kind]

    def consent(self, link, user):
        """The query that the provider sends the user back with."""
        asked, code = httpx.URL(link).params, secrets.token_hex(8)
        assert link.startswith(f"{self.url}/authorize?") and asked["code_challenge_method"] == "S256"
        self._codes[code] = user, asked["code_challenge"], asked["redirect_uri"]
        return {"code": code, "state": asked["state"]}

    async def _token(self, request):
        form = dict(parse_qsl(await request.text()))
        await asyncio.sleep(self.delay)
        if self.down:
            return web.Response(status=503, text="<h1>Down</h1>")
        user = self._user(form, request.headers.get("Authorization", ""))
        if user is None:
            return web.json_response({"error": "invalid_grant", "error_description": str(form)}, status=400)
        access, refresh = f"access-{secrets.token_hex(8)}", f"refresh-{secrets.token_hex(8)}"
        self.access[access] = self.refresh[refresh] = user
        return web.json_response(
            {"access_token": access, "refresh_token": refresh, "expires_in": self.lifetime}
        )

    def _user(self, form, authorization):
        if form["grant_type"] == "refresh_token":
            return self.refresh.pop(form["refresh_token"], None)
        if form["grant_type"] == "client_credentials":
            login = base64.b64encode(f"app:{CLIENT_SECRET}".encode()).decode()
            return "app" if authorization == f"Basic {login}" else None
        user, *expected = self._codes.pop(form["code"], [None])
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        return user if expected == [proof.decode().rstrip("="), form["redirect_uri"]] else None

    async def _me(self, request):
        token = request.headers["Authorization"].removeprefix("Bearer ")
        return web.Response(
            text=f"{self.access.get(token)} {token}", status=200 if token in self.access else 401
        )


def oauth_spec(server_url, flows):
    return {
        "openapi": "3.0.3",
        "info": {"title": "API", "version": "1"},
        "servers": [{"url": server_url}],
        "paths": {"/me": {"get": {"responses": {"200": {"description": "The user"}}}}},
        "components": {"securitySchemes": {"oauth": {"type": "oauth2", "flows": flows}}},
    }


def form_in(page):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def come_back(server, query):
    """As a browser with no token does, from the provider: the callback, then its button."""
    browser = server.client()
    form = form_in(browser.get("/oauth/callback", params=query).raise_for_status())
    return browser.post("/oauth/callback", data=form, headers={"Origin": server.url})
