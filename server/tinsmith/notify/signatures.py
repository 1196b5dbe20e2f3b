"""The Standard Webhooks scheme, with which notices are signed and a loop's deliveries are checked."""

import base64
import hmac
import time

from tinsmith.errors import Invalid
from tinsmith.home import Home
from tinsmith.store.cipher import derived_key

_PREFIX = "whsec_"


def secret_of(home: Home, workspace_id: str) -> str:
    """What signs a workspace's notices: the variable that it names, or else a key that the server derives."""
    name = home.workspaces.settings(workspace_id).notify_secret_env
    if name is None:
        return _PREFIX + base64.b64encode(derived_key(home.config, "notices", workspace_id)).decode()
    secret = home.config.environ.get(name, "").strip()
    try:
        if _key(secret):
            return secret
    except ValueError:
        raise Invalid("bad_secret", f"{name} starts with {_PREFIX}, and the rest is not base64.") from None
    raise Invalid("not_set", f"{name}, which signs notices, is not set.", "Restart the server with it set.")


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    """The value of `webhook-signature`. Raises ValueError for a secret that cannot be read."""
    digest = hmac.digest(_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def headers_for(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    signed = signature(secret, message_id, now, body)
    return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": signed}


def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix(_PREFIX)) if secret.startswith(_PREFIX) else secret.encode()
