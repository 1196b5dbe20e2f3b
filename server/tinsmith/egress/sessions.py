"""Sends a request that its source delivers in a session of several.

The request has been judged, and is on the tape, as one. Those around it only open and close the session.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, replace

from tinsmith.egress.bindings import Revealed
from tinsmith.egress.incoming import BodyStream, begun
from tinsmith.egress.outgoing import Headers
from tinsmith.egress.scrub import Scrubber
from tinsmith.egress.target import Target, parse_target
from tinsmith.egress.transport import NoAnswer
from tinsmith.errors import Forbidden
from tinsmith.sources.messages import Session, StreamedResponse, Unanswered


@dataclass(frozen=True, slots=True)
class WholeBody:
    """A response that has been read already."""

    status: int
    headers: Headers
    content: bytes
    is_readable = True
    ended = True

    async def read_start(self) -> bytes:
        return self.content

    async def read(self) -> bytes:
        return b""

    def close(self) -> None:
        pass


async def send_in_session(
    session: Session,
    send_one: Callable[[str, Target, Revealed], Awaitable[BodyStream]],
    target: Target,
    revealed: Revealed,
) -> WholeBody:
    """Deliver a request in a session, each of whose requests goes through `send_one`.

    It raises as `send_one` does. The source sees no secret but those in the body.
    """
    hidden = Scrubber.of((name, each.value) for name, each in revealed.used.items() if name in target.url)

    async def send(method: str, url: str, headers: Headers, body: bytes) -> StreamedResponse:
        step = parse_target(hidden.scrub_text(url))  # a redirect spells out a secret in the path
        # Rules and secrets were checked for this one address. Frameworks add or drop its last slash.
        if step.origin + step.path.rstrip("/") != target.origin + target.path.rstrip("/"):
            message = f"{target.url[:300]} redirects to {step.path[:200]}."
            raise Forbidden("redirected", message, "Put that address in the settings.")
        own = {name for name, _ in headers}
        given = [
            pair
            for pair in revealed.headers
            if pair[0] not in own and not pair[0].startswith(session.own_headers)
        ]
        address = revealed.url if step.url == target.url else parse_target(url).url
        try:
            response = await send_one(
                method, step, replace(revealed, url=address, headers=given + headers, body=body)
            )
        except NoAnswer as error:
            raise Unanswered(str(error)) from None
        return StreamedResponse(response.status, response.headers, await begun(_chunks(response)))

    try:
        return WholeBody(*await session.deliver(target.url, revealed.body, send))
    except Unanswered as error:
        raise NoAnswer(str(error)) from None


async def _chunks(source: BodyStream) -> AsyncGenerator[bytes, None]:
    try:
        yield b""
        while not source.ended:
            yield await source.read()
    finally:
        source.response.release()
