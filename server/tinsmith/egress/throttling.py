"""An API's rate limits, as the gate heeds them: for one host and one credential."""

import re

from tinsmith.egress.bindings import Revealed
from tinsmith.egress.outgoing import Headers
from tinsmith.egress.target import Target
from tinsmith.errors import Busy
from tinsmith.net.pacing import Pacer, Paused
from tinsmith.net.rate_limits import time_in, wait_asked

MAX_WAIT_SECONDS = 30.0
"""A longer pause would outlast the call, so requests fail until it ends."""
_DEFAULT_PAUSE_SECONDS = 1.0
_WORTH_RETRYING = (429, 502, 503, 504)
_CREDENTIAL_HEADER = re.compile(r"authorization|.*(api-?key|token)")


class Throttle:
    """Makes one request wait its turn, and passes on to the pacer any pause that its answer asks for."""

    def __init__(self, pacer: Pacer, target: Target, revealed: Revealed) -> None:
        self._pacer = pacer
        self._host = target.authority
        # A plain variable is no secret to us, so only its header tells whose quota a request uses.
        credentials = [credential.value for credential in revealed.used.values()] or [
            value for name, value in revealed.headers if _CREDENTIAL_HEADER.fullmatch(name)
        ]
        self._account = " ".join(["host", self._host, *sorted(credentials)])
        self._too_long: Paused | None = None

    async def wait(self, per_second: float | None) -> float:
        """Wait for the request's turn, and return the seconds waited.

        A pause that is too long to wait for is left for `require_open`.
        """
        gap = 1 / per_second if per_second else None
        try:
            return await self._pacer.wait(
                f"host {self._host}", self._account, gap=gap, patience=MAX_WAIT_SECONDS
            )
        except Paused as pause:
            self._too_long = pause
            return 0.0

    def require_open(self) -> None:
        """Raise if the host's pause was too long to wait for.

        It is called in place of sending, so that the refusal is audited and taped like any other failure.
        """
        if self._too_long:
            until = time_in(self._too_long.seconds)
            raise Busy(
                "rate_limited",
                f"{self._host} asked for no more requests until {until}. This one was not sent.",
                "Do not try again before then.",
            )

    async def heed(self, status: int, headers: Headers) -> bool:
        """Pause if the answer asks for that. Returns whether a read is worth another try."""
        if status != 403 and status not in _WORTH_RETRYING:
            return False
        seconds = wait_asked(status, dict(headers))
        if seconds is None and status != 429:
            return status != 403
        seconds = _DEFAULT_PAUSE_SECONDS if seconds is None else seconds
        await self._pacer.pause(self._account, seconds)
        return seconds <= MAX_WAIT_SECONDS
