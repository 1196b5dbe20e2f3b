"""One run as the chat shows it: a list of blocks, folded from its events."""

from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from tinsmith.agent.events import LoopDetected, ModelFailed, ModelReplied, Shortened, UserSaid
from tinsmith.runs.events import (
    ApprovalAsked,
    ApprovalDecided,
    Event,
    Requested,
    RunEnded,
    RunStarted,
    RunWaiting,
    TextDelta,
    ToolCalled,
    ToolReturned,
)
from tinsmith.runs.shapes import Approval, Result, Run

_GIST_CHARS = 140


@dataclass
class Block:
    key: str
    kind: Literal["said", "remark", "step", "approval"]
    text: str = ""
    seq: int = 0
    tool: str = ""
    result: Result | None = None
    seconds: float | None = None
    requests: int = 0
    approval: Approval | None = None


@dataclass
class TurnView:
    run: Run
    behind: bool = False
    """Whether an earlier run of its conversation was under way when this view was made."""
    blocks: dict[str, Block] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    """The keys of the blocks that a watcher has yet to be sent."""
    tokens: int = 0
    cost: float | None = 0.0
    _replies: int = 0
    _begun: bool = False

    @property
    def queued(self) -> bool:
        """Whether it has yet to begin, since an earlier message has not been answered."""
        return self.behind and not (self._begun or self.run.finished)

    @property
    def waits(self) -> bool:
        return any(block.approval and not block.approval.decision for block in self.blocks.values())

    def add(self, event: Event) -> None:
        match event:
            case RunStarted() | RunWaiting() | RunEnded():
                self.run = event.run
                self.changed |= {key for key, block in self.blocks.items() if block.result is None}
            case UserSaid():
                self._begun = True
            case ModelFailed() if event.said:
                self._reply().text = event.said
                self._replies += 1
            case TextDelta():
                self._reply().text += event.text
            case ModelReplied(reply=reply):
                self.tokens += reply.tokens
                self.cost = None if self.cost is None or reply.cost is None else self.cost + reply.cost
                if event.call is None:
                    self._reply().text = reply.text
                    self._replies += 1
            case ToolCalled():
                step = self._step(event.call)
                step.seq, step.tool, step.text = event.seq, event.name, gist(parsed(event.arguments))
            case Requested() if f"call-{event.call}" in self.blocks and event.decision != "asked":
                self._step(event.call).requests += 1
            case ToolReturned():
                step = self._step(event.call)
                step.result, step.seconds = event.result, event.seconds
            case ApprovalAsked(approval=approval) | ApprovalDecided(approval=approval):
                self._block(approval.id, "approval").approval = approval
            case LoopDetected():
                self._block(f"remark-{event.seq}", "remark").text = event.message
            case Shortened():
                text = "Earlier messages were shortened to fit the model's context."
                self._block(f"remark-{event.seq}", "remark").text = text

    def take_changed(self) -> list[Block]:
        changed, self.changed = self.changed, set()
        return [block for key, block in self.blocks.items() if key in changed]

    def _reply(self) -> Block:
        """The text being streamed and the stored reply are the same block."""
        return self._block(f"reply-{self._replies}", "said")

    def _step(self, call: str) -> Block:
        return self._block(f"call-{call}", "step")

    def _block(self, key: str, kind: Any) -> Block:
        self.changed.add(key)
        return self.blocks.setdefault(key, Block(key, kind))


def parsed(arguments: Any) -> Any:
    """A model's arguments are kept as it wrote them, which may not be JSON."""
    try:
        return orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return arguments


def gist(arguments: Any) -> str:
    """What a folded call says of its arguments."""
    if isinstance(arguments, dict):
        main = arguments.get("code") or arguments.get("query") or arguments.get("pattern")
        listed = (f"{name}: {str(value)[:_GIST_CHARS]}" for name, value in arguments.items())
        arguments = main or arguments.get("path") or ", ".join(listed)
    elif isinstance(arguments, list):
        arguments = ", ".join(map(str, arguments[:_GIST_CHARS]))
    return " ".join(str(arguments)[: _GIST_CHARS * 4].split())[:_GIST_CHARS]
