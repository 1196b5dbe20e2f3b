"""The guarded transport as an httpx client, for the host's own requests: OAuth token calls and webhooks."""

import httpx

from tinsmith.egress.incoming import MAX_WHOLE_BYTES, BodyStream, headers_of
from tinsmith.egress.outgoing import prepare
from tinsmith.egress.policy import Policy
from tinsmith.egress.transport import NoAnswer, Transport
from tinsmith.errors import Unavailable

_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")


class _GuardedTransport(httpx.AsyncBaseTransport):
    """Sends only to the listed hosts, under the address rules.

    It asks nobody, and never scrubs or resends.
    """

    def __init__(self, transport: Transport, policy: Policy) -> None:
        self._transport = transport
        self._policy = policy

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url.copy_with(userinfo=b"")  # httpx has made a header of it
        sent = prepare(request.method, str(url), request.headers.multi_items(), await request.aread())
        target = self._policy.send_to.target(sent.target)
        self._policy.admit(target)
        try:
            response = await self._transport.send(
                sent.method, target, target.url, sent.headers, sent.body, self._policy, write=True
            )
        except NoAnswer as error:
            raise Unavailable("no_answer", f"{target.authority} gave no answer: {error}.") from None
        async with response:
            source, chunks = BodyStream(response, MAX_WHOLE_BYTES >> 20), []
            while not source.ended:
                chunks.append(await source.read())
        headers = [(name, value.encode("latin-1")) for name, value in headers_of(response)]
        kept = [(name.encode("latin-1"), value) for name, value in headers if name not in _OF_THE_WIRE]
        return httpx.Response(response.status, headers=kept, content=b"".join(chunks))


def guarded_client(transport: Transport, policy: Policy) -> httpx.AsyncClient:
    return httpx.AsyncClient(transport=_GuardedTransport(transport, policy), trust_env=False)
