"""Encryption of what the database must not hold in clear."""

import base64
import hmac
import os
from contextlib import suppress
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tinsmith.config import Config
from tinsmith.digests import digest_of
from tinsmith.errors import Invalid

MIN_KEY_LENGTH = 32
_VERSION = "v1."
_NONCE_BYTES = 12


def digest(secret: str) -> str:
    """A hash by which to find a random secret without storing it. Such a secret needs no slow hash."""
    return digest_of(secret.encode(errors="surrogatepass"))


def configured_keys(config: Config) -> list[str]:
    """The keys in TINSMITH_SECRET_KEY.

    The first encrypts, and any decrypts, so that a key can be replaced.
    """
    keys = config.environ.get("TINSMITH_SECRET_KEY", "").replace(",", " ").split()
    if any(len(key) < MIN_KEY_LENGTH for key in keys):
        message = f"Each key in TINSMITH_SECRET_KEY needs at least {MIN_KEY_LENGTH} characters."
        raise Invalid("bad_environment", message, "Make one with `openssl rand -base64 32`.")
    return keys


def _keys_in_force(config: Config) -> list[str]:
    """The configured keys, or else one that is generated on first use and kept in the home."""
    return configured_keys(config) or [config.kept_secret("secret-key")]


def derived_key(config: Config, *purpose: str) -> bytes:
    """A key for one purpose, the same on every replica. It gives away nothing of the server's own."""
    return hmac.digest(_keys_in_force(config)[0].encode(), ascii(purpose).encode(), "sha256")


class Cipher:
    """AES-256-GCM. What is sealed opens only in the place that it was sealed for."""

    def __init__(self, config: Config) -> None:
        self._config = config

    @cached_property
    def _keys(self) -> list[AESGCM]:
        return [AESGCM(bytes.fromhex(digest(key))) for key in _keys_in_force(self._config)]

    def seal_bytes(self, content: bytes, *place: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._keys[0].encrypt(nonce, content, ascii(place).encode())

    def open_bytes(self, sealed: bytes, *place: str) -> bytes | None:
        """Decrypt. None if it was altered, moved, or sealed with a key that is gone."""
        for key in self._keys:
            with suppress(InvalidTag, ValueError):
                return key.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], ascii(place).encode())
        return None

    def seal(self, text: str, *place: str) -> str:
        sealed = self.seal_bytes(text.encode(), *place)
        return _VERSION + base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def open(self, sealed: str, *place: str) -> str | None:
        with suppress(ValueError):
            content = self.open_bytes(base64.urlsafe_b64decode(sealed.removeprefix(_VERSION) + "=="), *place)
            return None if content is None else content.decode()
        return None
