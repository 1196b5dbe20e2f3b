"""What the gate hands to each attempt at a request."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tinsmith.egress.bindings import SecretBindings
from tinsmith.egress.issued import IssuedCredentials
from tinsmith.egress.notes import Observer
from tinsmith.egress.policy import Policy
from tinsmith.egress.scope import Scope
from tinsmith.egress.sent import RecentResponses
from tinsmith.egress.signing.signer import Signer
from tinsmith.egress.transport import Transport
from tinsmith.errors import Busy
from tinsmith.net.pacing import Pacer
from tinsmith.runs.call import Call, Halted
from tinsmith.runs.events import Requested


@dataclass(slots=True)
class Traffic:
    """What lasts from one request of a call to the next."""

    observer: Observer = field(default_factory=Observer)
    responses: RecentResponses = field(default_factory=RecentResponses)


@dataclass(slots=True)
class RequestContext:
    """The long-lived parts, the settings and the call that a request is judged and sent with."""

    transport: Transport
    pacer: Pacer
    signer: Signer
    policy: Policy
    bindings: SecretBindings
    issued: IssuedCredentials
    scope: Scope
    call: Call
    traffic: Traffic

    def count(self, refusal: Callable[[], Requested]) -> None:
        """Count a request towards the run's limit, and halt the call at that limit.

        Refused requests count too, and code cannot catch the halt, so the audit cannot be flooded.
        """
        usage, limit = self.call.own_usage or self.call.log.run.usage, self.scope.settings.limits.requests
        if usage.requests >= limit:
            self.call.audit(refusal().model_copy(update={"error": "request_limit"}))
            hint = "Ask for more in each request, or raise limits.requests."
            raise Halted(Busy("request_limit", f"This run has made its {limit} requests.", hint))
        usage.requests += 1
