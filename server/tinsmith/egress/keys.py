"""A secret that signs requests and is never sent, and what signing gives."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from tinsmith.egress.outgoing import Headers
from tinsmith.egress.rules import Rule
from tinsmith.egress.target import Target
from tinsmith.errors import Forbidden, Invalid
from tinsmith.workspace.secret_settings import AwsSigning, GoogleSigning, HmacSigning, Signing

AWS_KEY = re.compile(r"(?P<id>[^\s:]+):(?P<secret>[^\s:]+)(?::(?P<session>[!-~]+))?")


@dataclass(frozen=True, slots=True)
class SigningKey:
    name: str
    value: str = field(repr=False)
    """Empty if it is not set."""
    settings: Signing
    hosts: tuple[Rule, ...]

    def signs_for(self, target: Target) -> bool:
        return any(rule.names_host(target) for rule in self.hosts)

    def never_sent(self, place: str, target: Target) -> Forbidden:
        message = (
            f"{self.name} is a key that signs. It is never sent, so not to {target.authority} in {place}."
        )
        hint = (
            f"Leave it out: Tinsmith signs every request to {', '.join(rule.listing for rule in self.hosts)}."
        )
        return Forbidden("key_not_sent", message, hint)

    @property
    def secret_parts(self) -> list[str]:
        """The parts of the key that are as secret alone as the whole is."""
        if isinstance(self.settings, AwsSigning) and (found := AWS_KEY.fullmatch(self.value)):
            return [part for part in found.group("secret", "session") if part]
        if isinstance(self.settings, GoogleSigning):
            with suppress(ValueError, KeyError, TypeError):
                return [str(json.loads(self.value)["private_key"]).strip()]
        return []

    def unusable(self, wanted: str) -> Invalid:
        """The error for a key that cannot be read.

        It stands in for a library's own, which may quote the key.
        """
        return Invalid("bad_key", f"{self.name} must be {wanted}.", f"Ask the user to check {self.name}.")


def choose_key(
    keys: Mapping[str, SigningKey], target: Target, in_authorization: Collection[str]
) -> SigningKey | None:
    """The key to sign with: the one that the request names in `Authorization`, or else its host's."""
    # A presigned URL, or another secret, is a sign-in already. An HMAC often goes beside one.
    is_signed_in = bool(in_authorization) or "X-Amz-Signature=" in target.query
    fitting = [keys[name] for name in in_authorization if name in keys] or [
        key
        for key in keys.values()
        if key.signs_for(target) and (isinstance(key.settings, HmacSigning) or not is_signed_in)
    ]
    if len(fitting) > 1:
        message = f"Several keys sign for {target.authority}: {', '.join(key.name for key in fitting)}."
        hint = f'Choose one with the header Authorization: Deno.env.get("{fitting[0].name}").'
        raise Invalid("ambiguous_secret", message, hint)
    return next(iter(fitting), None)


@dataclass(frozen=True, slots=True)
class Signed:
    url: str = field(repr=False)
    headers: Headers = field(repr=False)
    """They replace any of the same names."""
    proof: str = field(repr=False)
    """The signature or token. An API that echoes it must not hand it to code."""
