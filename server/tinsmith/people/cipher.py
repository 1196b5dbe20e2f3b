"""Encryption of what callers entrust to the server."""

import base64
import hashlib
import os
from contextlib import suppress

from tinsmith.errors import Invalid
from tinsmith.home import Home

MIN_KEY_LENGTH = 32
_VERSION = "v1."
_NONCE_BYTES = 12


def digest(secret: str) -> str:
    """For finding a random secret without storing it. Such a secret needs no slow hash."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def configured_keys(home: Home) -> list[str]:
    """The first encrypts, and any decrypts, so that a key can be replaced."""
    keys = home.config.environ.get("TINSMITH_SECRET_KEY", "").replace(",", " ").split()
    if any(len(key) < MIN_KEY_LENGTH for key in keys):
        message = f"Each key in TINSMITH_SECRET_KEY needs at least {MIN_KEY_LENGTH} characters."
        raise Invalid("bad_environment", message, "Make one with `openssl rand -base64 32`.")
    return keys


class Cipher:
    """AES-256-GCM. A sealed text opens only in the place that it was sealed for."""

    def __init__(self, home: Home) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        keys = configured_keys(home) or [home.config.kept_secret("secret-key")]
        self._keys = [AESGCM(bytes.fromhex(digest(key))) for key in keys]

    def seal(self, text: str, *place: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        data = nonce + self._keys[0].encrypt(nonce, text.encode(), ascii(place).encode())
        return _VERSION + base64.urlsafe_b64encode(data).decode().rstrip("=")

    def open(self, sealed: str, *place: str) -> str | None:
        """None if it was altered, moved, or sealed with a key that is gone."""
        from cryptography.exceptions import InvalidTag

        for key in self._keys:
            with suppress(InvalidTag, ValueError):
                data = base64.urlsafe_b64decode(sealed.removeprefix(_VERSION) + "==")
                return key.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], ascii(place).encode()).decode()
        return None
