"""From the addresses that code was built against to those that it reaches here.

Tapes and recordings keep the address that the code asked for. The gate checks and sends to the real one.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tinsmith.egress.outgoing import Outgoing
from tinsmith.egress.target import Target, parse_target
from tinsmith.errors import Invalid
from tinsmith.workspace.settings import SETTINGS_FILE, Settings

_RULE = re.compile(r"(?P<method>\S+\s+)?(?P<host>(?:https?://)?[^/#]+)(?P<path>[^#]*)(?P<fields>.*)")


@dataclass(frozen=True, slots=True)
class Move:
    """Sends the requests for `old` to `new`. Each is an origin, perhaps with the path of an API."""

    old: Target
    new: Target

    def covers(self, path: str) -> bool:
        return f"{path}/".startswith(f"{_prefix(self.old)}/")

    def path(self, path: str) -> str:
        return _prefix(self.new) + path.removeprefix(_prefix(self.old)) if self.covers(path) else path


class Moves:
    """A set of moves. Where several cover an address, the one with the longest path decides."""

    def __init__(self, moves: Iterable[Move] = ()) -> None:
        self.moves = sorted(dict.fromkeys(moves), key=lambda move: -len(_prefix(move.old)))

    def reversed(self) -> "Moves":
        return Moves(Move(move.new, move.old) for move in self.moves)

    def targets(self, target: Target) -> list[Target]:
        """Where each move that covers it leads."""
        query = f"?{target.query}" if target.query else ""
        return [
            parse_target(move.new.origin + move.path(target.path) + query)
            for move in self.moves
            if move.old.authority == target.authority and move.covers(target.path)
        ]

    def target(self, target: Target) -> Target:
        return next(iter(self.targets(target)), target)

    def request(self, request: Outgoing) -> Outgoing:
        return replace(request, target=self.target(request.target)) if self.moves else request

    def urls(self, url: str) -> list[str]:
        try:
            moved = self.targets(parse_target(url))
        except Invalid:
            return []
        return [each.url if url.endswith("/") else each.url.removesuffix("/") for each in moved]

    def url(self, url: str) -> str:
        """Where a URL leads. What is not moved, or is no URL, stays as it is written."""
        return next(iter(self.urls(url)), url)

    def rules(self, texts: Iterable[str]) -> list[str]:
        """The rules, for where their hosts have moved to.

        A rule for a whole host becomes one for each place that a part of the host has moved to.
        """
        return list(dict.fromkeys(moved for text in texts for moved in self._rule(text)))

    def _rule(self, text: str) -> list[str]:
        method, host, path, fields = split_rule(text)
        moves = [move for move in self.moves if _names(host, move.old)]
        if path and (covering := [move for move in moves if move.covers(path)]):
            moves = [move for move in covering if _prefix(move.old) == _prefix(covering[0].old)]
        return [
            text if move.old == move.new else f"{method}{move.new.listing}{path and move.path(path)}{fields}"
            for move in moves
        ] or [text]


def split_rule(text: str) -> tuple[str, str, str, str]:
    """A rule's method with the space after it, its host, its path and its `#fields`."""
    parts = _RULE.fullmatch(text.strip())
    return (
        (parts["method"] or "", parts["host"], parts["path"], parts["fields"])
        if parts
        else ("", text, "", "")
    )


def parse_base(text: str) -> Target:
    """A URL, or a host as rules spell it: with no scheme it is HTTPS, unless it is on this machine."""
    if "://" in text:
        return parse_target(text.rstrip("/"))
    target = parse_target(f"https://{text.rstrip('/')}")
    return parse_base(f"http://{text}") if target.is_loopback else target


def parse_move(old: str, new: str, place: str) -> Move:
    hint = 'Name one origin on each side, with no path, such as "https://git.example.com".'
    try:
        move = Move(parse_base(old.strip()), parse_base(new.strip()))
    except Invalid:
        raise Invalid("bad_mapping", f"{place}: a host can be sent only to another host.", hint) from None
    if any(side.url != f"{side.origin}/" for side in (move.old, move.new)):
        hint += " For an API under another path, set its base_url."
        raise Invalid("bad_mapping", f"{place}: requests keep their path, so it cannot have one.", hint)
    return move


def sent_elsewhere(settings: Settings) -> Moves:
    """The `send_to` settings. None may lead to another, or a link in a response would go astray."""
    moves = Moves(
        parse_move(name, host.send_to, f'{SETTINGS_FILE}: hosts."{name}".send_to')
        for name, host in settings.hosts.items()
        if host.send_to is not None
    )
    for move in moves.moves:
        if further := {*moves.targets(move.old), *moves.targets(move.new)} - {move.new}:
            places = f"{move.new.origin} and to {further.pop().origin}"
            message = f"{SETTINGS_FILE}: hosts: send_to leads {move.old.authority} both to {places}."
            raise Invalid("bad_mapping", message, "Send each host straight to its real destination.")
    return moves


def _prefix(address: Target) -> str:
    return address.path.rstrip("/")


def _names(host: str, target: Target) -> bool:
    """Whether a rule's host, which may begin with `*.`, names the target's."""
    try:
        named = parse_base(host.replace("*.", "", 1))
    except Invalid:
        return False
    return (
        target.authority.endswith(f".{named.authority}")
        if "*." in host
        else target.authority == named.authority
    )
