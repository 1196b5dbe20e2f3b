"""What a person is shown of a request."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tinsmith.digests import digest_of
from tinsmith.egress.bindings import (
    NAMES_A_CREDENTIAL,
    Credential,
    Revealed,
    decoded_login,
    seems_secret,
)
from tinsmith.egress.outgoing import Headers, Outgoing
from tinsmith.egress.places import AUTHORIZATION
from tinsmith.egress.scrub import MIN_SECRET_LENGTH, PLACEHOLDER, Scrubber
from tinsmith.egress.target import Target
from tinsmith.runs.shapes import Binding, Question
from tinsmith.sources.kinds import arguments_in
from tinsmith.sources.openapi.nodes import clip
from tinsmith.workspace.catalog import Match

MAX_SHOWN_BYTES = 1 << 20
_NAMES_CHARS = 300
_MIXED = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9])\S{16,}")
"""Such as a bot's token, whose dashes break up its random part."""


def question_about(
    request: Outgoing,
    match: Match | None,
    revealed: Revealed | None,
    rule: str | None,
    rule_tool: str | None,
    sent: Scrubber,
    *,
    unseen: bool = False,
) -> Question:
    """The question that asks a person whether to send a request.

    `rule` is the one that would grant it, if it is a write that lacks one. `sent` hides credentials.

    It is `unseen` if the settings grant it, but a release's tests never made it.
    """
    misplaced = revealed.misplaced if revealed else []
    lack = "No rule grants this write."
    if unseen:
        lack = f"A rule grants this write, but no test of {rule_tool} was seen to make it."
    question = Question(
        reason=" ".join(filter(None, [rule and lack, warning_about(request, revealed)]))
        or "This is a write.",
        **shown_request(request, match, sent),
        rule=rule,
        rule_tool=rule_tool if rule else None,
    )
    if revealed:
        for name in sorted({name for name, _ in misplaced if name.startswith("NL_")}):
            _offer(question, name, revealed, request.target)
    return question


def shown_request(request: Outgoing, match: Match | None, sent: Scrubber) -> dict[str, Any]:
    body = sent.scrub(request.body, set())
    is_whole = len(body) <= MAX_SHOWN_BYTES
    arguments = arguments_in(match, replace(request.message, body=body)) if is_whole else None
    return {
        "method": request.method,
        "url": shown_url(request.target.url, match, sent),
        "headers": [(name, _shown_header(text, sent)) for name, text in request.headers],
        "body": _shown_body(body),
        "arguments": None if arguments is None else json.dumps(sent.scrub_data(arguments)),
    }


def shown_url(url: str, match: Match | None, sent: Scrubber) -> str:
    """Where operations share a URL, those that the request runs follow a `#`, as they do in a rule."""
    names = sent.scrub_text(",".join(sorted(match.names))) if match and match.names else ""
    return sent.scrub_text(url) + (names and f"#{clip(names, _NAMES_CHARS)}")


def warning_about(request: Outgoing, revealed: Revealed | None) -> str | None:
    host, misplaced = request.target.authority, revealed.misplaced if revealed else []
    uses = (
        f"This sends {name} to {host} in {place.name}, where it is not bound." for name, place in misplaced
    )
    return " ".join(uses) or None


def _offer(question: Question, name: str, revealed: Revealed, target: Target) -> None:
    """Say in the question what "always" will do about a variable: bind it, or mark it plain.

    It never offers to show code a value that seems to be a credential.
    """
    credential = revealed.used[name]
    places = [place for used, place in revealed.misplaced if used == name]
    is_named = NAMES_A_CREDENTIAL.search(" ".join([name, *(place.name for place in places)]))
    looks_secret = seems_secret(name, credential.value) or _MIXED.fullmatch(credential.value)
    is_credential = credential.hosts or is_named or looks_secret
    if not is_credential or len(credential.value) < MIN_SECRET_LENGTH:
        question.plain.append(name)
        return
    new = [place for place in places if place.name not in {AUTHORIZATION, *credential.places}]
    # A place holds for all of a secret's hosts, so one is added only where this host is the only one.
    is_only_host = all(rule.names_host(target) and not rule.subdomains for rule in credential.hosts)
    has_place = bool(credential.places - {AUTHORIZATION})
    if not new:
        question.bind[name] = Binding(host=target.authority)
    elif len(new) == 1 and new[0].setting and is_only_host and not has_place:
        question.bind[name] = Binding(host=target.authority, **new[0].setting)


def has_headers(question: Question, headers: Headers, issued: Mapping[str, Credential]) -> bool:
    """Whether the question has these headers. Values are compared, since placeholders can change."""

    def value_of(found: re.Match[str]) -> str:
        return issued[found[1]].value if found[1] in issued else found[0]

    def spelled_out(pairs: Headers) -> Headers:
        return [(name, PLACEHOLDER.sub(value_of, _with_login(text))) for name, text in pairs]

    return spelled_out(question.headers) == spelled_out(headers)


def _shown_header(text: str, sent: Scrubber) -> str:
    """A header's value as a person sees it. A Basic login is spelled out if it holds a placeholder."""
    shown = sent.scrub_text(_with_login(text))
    return shown if PLACEHOLDER.search(shown) else text


def _with_login(text: str) -> str:
    return f"Basic base64({login})" if (login := decoded_login(text)) else text


def _shown_body(body: bytes) -> str | None:
    # Postgres cannot store a NUL in text.
    text = body[:MAX_SHOWN_BYTES].decode(errors="backslashreplace").replace("\0", "\\x00")
    if len(body) > MAX_SHOWN_BYTES:
        digest = digest_of(body)
        return f"[Only the first {MAX_SHOWN_BYTES} of {len(body)} bytes are shown. SHA-256: {digest}]\n{text}"
    return text or None
