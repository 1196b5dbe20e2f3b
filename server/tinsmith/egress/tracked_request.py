"""One request, with the names that the tape, the rules and the audit know it by.

Following a redirect makes another one.
"""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any

from tinsmith.egress.exchange import Exchange, normal_key, variant_of
from tinsmith.egress.outgoing import Outgoing
from tinsmith.egress.policy import Write
from tinsmith.egress.questions import shown_url
from tinsmith.egress.request_context import RequestContext
from tinsmith.egress.rules import spell_rule
from tinsmith.egress.target import Target
from tinsmith.runs.events import Requested
from tinsmith.sources.messages import Invoked

if TYPE_CHECKING:
    from tinsmith.workspace.catalog import Match


class TrackedRequest:
    def __init__(self, request: Outgoing, context: RequestContext) -> None:
        self.request = request if context.call.tape.sealed else context.policy.send_to.request(request)
        """At its real destination. The tape knows it by the address that the code spelled."""
        self.key = normal_key(request.method, request.target.url, request.body)
        self.variant = variant_of(request.headers)
        self.match: Match | None = None
        self.write: Write | None = None
        self.rest: AsyncGenerator[bytes, None] | None = None
        """The remainder of a streamed body."""
        self._spelled = request.target
        self._context = context

    @property
    def invoked(self) -> Invoked | None:
        """What its body runs, if it goes to an API whose operations share one URL."""
        return self.match.invoked if self.match else None

    def rule(self, target: Target) -> str:
        write = self.write or Write(self.request.method, self.match.names if self.match else frozenset())
        template = self.match.url_template if self.match else None
        return spell_rule(write.method, target, template, write.fields)

    def exchange(self) -> Exchange:
        request, match = self.request, self.match
        return Exchange(
            request.method,
            self._spelled.url,
            request.body,
            rule=self.rule(self._spelled),
            operation=match.operation.id if match else None,
            spec=match.spec.name if match else None,
            write=self.write is not None,
            key=self.key,
            variant=self.variant,
        )

    def row(self, decision: Any, **outcome: Any) -> Requested:
        target = self.request.target
        return Requested(
            method=self.request.method,
            url=shown_url(target.url, self.match, self._context.issued.sent_scrubber),
            host=target.authority,
            operation=self.match.operation.id if self.match else None,
            decision=decision,
            **outcome,
        )
