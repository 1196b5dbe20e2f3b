"""The order in which a job hears its answers and timers; runner/deliveries.js is the other end."""

import time
from collections.abc import Sequence

Delivery = tuple[str, float]
"""The name of a request or timer, and the milliseconds on the code's clock when it was delivered."""


class Deliveries:
    """Is told the order in which a job hears its answers. This one keeps nothing.

    A host that can run a job again overrides it.
    A `request` is named by its operation and number, as in "fetch 3", which is the same in every such run.
    """

    earlier: Sequence[Delivery] = ()
    """What an earlier run heard. The job hears these first, in this order, and waits for no timer of them."""

    def now(self) -> float:
        """The time, in seconds since the epoch. The code's clock moves forward to it with an answer."""
        return time.time()

    def delivered(self, deliveries: list[Delivery]) -> None:
        """The code has heard these. This is called before any request that it made after hearing them."""

    def begin(self, request: str) -> bool:
        """Whether to answer a request. It is called in the context that will serve the request."""
        return True

    def aborted(self, request: str) -> None:
        """The code has cancelled this request."""

    def dropped(self, request: str | None, what: str) -> None:
        """The job ended before it heard the answer. With no `request`, it had not yet reached the host."""
