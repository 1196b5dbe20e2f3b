import json

import pytest

from tests.people.providers import CLIENT_SECRET, OAuthProvider, OidcIssuer
from tests.support.server import Server

ROLES = {"platform": "admin", "sre": "approver", "support": "caller billing", "sales": "caller crm"}


@pytest.fixture(scope="session")
def issuer():
    with OidcIssuer() as issuer:
        yield issuer


@pytest.fixture
def provider():
    with OAuthProvider() as provider:
        yield provider


@pytest.fixture(scope="package")
def office(tmp_path_factory, models, issuer):
    """A server set up as a company would: a public name, an OIDC issuer, usual limits, an OAuth client."""
    with Server(
        tmp_path_factory.mktemp("office") / "home",
        models,
        TINSMITH_PUBLIC_URL="https://tinsmith.example, http://tinsmith.svc:8000",
        TINSMITH_OIDC_ISSUER=issuer.url,
        TINSMITH_OIDC_AUDIENCE="tinsmith",
        TINSMITH_OIDC_ROLES=json.dumps(ROLES),
        TINSMITH_OIDC_ROLES_CLAIM="realm_access.roles",
        TINSMITH_CALLER_PER_MINUTE="600",
        OAUTH_CLIENT_SECRET=CLIENT_SECRET,
    ) as server:
        yield server
    assert "Traceback" not in server.log, server.log
