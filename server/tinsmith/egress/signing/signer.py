"""Signs a request as it leaves, after the gate's verdict. Each try at it is signed afresh."""

import asyncio
from dataclasses import replace

from tinsmith.egress.bindings import Revealed
from tinsmith.egress.keys import Signed
from tinsmith.egress.policy import Policy
from tinsmith.egress.signing import aws, by_template
from tinsmith.egress.signing.tokens import Audit, EarnedTokens
from tinsmith.egress.target import Target
from tinsmith.egress.transport import Transport
from tinsmith.workspace.secret_settings import AwsSigning, HmacSigning


class Signer:
    def __init__(self, transport: Transport) -> None:
        self._tokens = EarnedTokens(transport)

    async def sign(
        self, request: Revealed, method: str, target: Target, policy: Policy, audit: Audit
    ) -> Revealed:
        """The request, signed if a key signs for its host. `audit` gets any request for a token."""
        if not (key := request.key):
            return request
        parts = method, request.url, request.headers, request.body
        # In a thread, because a body may be large, and botocore is slow to import.
        if isinstance(key.settings, AwsSigning):
            signed = await asyncio.to_thread(aws.sign, key, key.settings, *parts)
        elif isinstance(key.settings, HmacSigning):
            signed = await asyncio.to_thread(by_template.sign, key, key.settings, *parts)
        else:
            token = await self._tokens.get(key, key.settings, target, policy, audit)
            signed = Signed(request.url, [("authorization", f"Bearer {token}")], token)
        replaced = {name for name, _ in signed.headers}
        kept = [pair for pair in request.headers if pair[0] not in replaced]
        return replace(request, url=signed.url, headers=[*kept, *signed.headers], proof=signed.proof)

    def heed(self, request: Revealed, status: int) -> bool:
        """Drops a token that was revoked before its time. Returns whether a read is worth another try."""
        return status == 401 and request.proof is not None and self._tokens.forget(request.proof)
