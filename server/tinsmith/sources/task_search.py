"""Finds the operations for a whole task, by turning the user's message into short searches.

"Close every issue in milestone v1 and comment on each" needs more than its words name. It has two actions,
to close and to comment. It also has to list the things that it mentions: issues, and milestones.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, zip_longest

from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.resources import resources_named
from tinsmith.sources.openapi.search import Hit, search
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.words import IN_PATHS, INTENTS, STOP, terms

_MAX_CHARS, _MAX_PARTS = 4000, 10
# Quoted text, code, addresses and numbers are what a task is about, and say nothing of what it does.
_VALUE = re.compile(
    r"""```.*?```|"[^"\n]*"|“[^”\n]*”|(?<!\w)'[^'\n]*'(?!\w)|"""
    r"(?<!\S)[^\s/@]*[/@]\S*\w|\b\w?\d+\b",
    re.DOTALL,
)
_PLACE = re.compile(r"(?<=\b(?:in|of) )[\w-]+/[\w-]+(?![\w/]|\.\w)")
"""A name such as acme/web. It says where the things are, and need not be listed itself."""
_FILE_NAME = re.compile(r"(?<![^\s(])[\w/-]{1,200}\.[a-z]{2,4}(?![\w/@]|\.\w)")
_SENTENCE_END = re.compile(r"[.?!:;](?:\s+|$)|\n+")
_JOINT = re.compile(r"(,\s+(?:and |then )*|\s+(?:and then|and|then|that)\s+)", re.IGNORECASE)
_ASKS_TO_READ = re.compile(
    r"^(?:please )?(?:how many|which|what|who|count|tabulate|summari[sz]e|report|"
    r"(?:give|tell|show)(?: me| us)?|"
    r"(?:make|write|build|draw up)(?: me)? an? (?:table|list|report|summary|csv)|for (?:each|every))\b",
    re.IGNORECASE,
)
_ABOUT_THE_TOOL = re.compile(
    r"\b(?:(?:build|write|make|create|save|test)(?:,| and| me)* )+an? (?:\w+ ){0,2}"
    r"tool (?:that|which|to|for)\b|"
    r"\b(?:run|try|test) it (?:on|with|for)\b|\band returns?\b",
    re.IGNORECASE,
)
"""What is asked of the agent, and not of an API."""
_BEFORE_AN_OBJECT = frozenset(terms("a an one the it them each every all on"))
_PRONOUNS = frozenset(terms("it them each"))
_NO_THING = (
    STOP | _BEFORE_AN_OBJECT | frozenset(terms("has have no not many does do who whose its their without"))
)
_RESULTS = 8
_LEAST_COVERAGE, _SURE_COVERAGE = 0.1, 0.5


def operations_for(message: str, specs: Sequence[Spec]) -> list[Hit]:
    """The operations for a task: the best for each action, those on its resources, and runners-up."""
    place = _kind_of_place(specs)
    parts = _parts(_PLACE.sub(place, message[:_MAX_CHARS]))
    questions = dict.fromkeys([". ".join(parts), *_actions(parts)] if parts else [])
    searches = [search(specs, question, _RESULTS) for question in questions]
    searches = [hits for hits in searches if hits and hits[0].coverage >= _LEAST_COVERAGE]
    firsts = [hits[0] for hits in searches if hits[0].coverage >= _SURE_COVERAGE]
    ranked = [*firsts, *_on_resources(parts, place, specs), *filter(None, chain(*zip_longest(*searches)))]
    return list({hit.operation: hit for hit in ranked}.values())


def _kind_of_place(specs: Sequence[Spec]) -> str:
    """What these APIs name by two parts, as `/repos/{owner}/{repo}` does. Brackets set it apart."""
    counts = sum((spec.api.index.named_by_pairs for spec in specs), Counter[str]())
    return "".join(f"({noun})" for noun, _ in counts.most_common(1))


def _on_resources(parts: list[str], place: str, specs: Sequence[Spec]) -> list[Hit]:
    """The operations on each resource that the task names: a read, and the changes that its verbs suggest."""
    intents = {INTENTS.get(terms(part)[:1], "update") for part in parts if _starts_with_verb(part)}
    wanted = ["update", "create"] if intents & {"create", "update"} else []
    wanted += ["delete"] if "delete" in intents else []
    words = [word for part in parts for word in terms(part.replace(place, ""))]
    meanings = {
        each: at for at, word in reversed([*enumerate(words)]) for each in (word, *IN_PATHS.get(word, ()))
    }
    holders = terms(place) if any(place in part for part in parts) else ()
    named = [
        each for each in resources_named(specs, {*meanings, *holders}) if each[1].segments[-1][0] in meanings
    ]
    hits: list[Hit] = []
    for spec, resource in sorted(named, key=lambda each: meanings[each[1].segments[-1][0]]):
        on = resource.operations
        read = "get" if "list" not in on or _is_replaced(on) else "list"
        hits += [Hit(spec, on[action], 0, action=action) for action in (read, *wanted) if action in on]
    return hits


def _is_replaced(operations: dict[str, Operation]) -> bool:
    """Whether the resource is updated with a PUT, which begins with reading the one item."""
    return {"get", "update"} <= set(operations) and operations["update"].method == "PUT"


def _parts(message: str) -> list[str]:
    """Its sentences, each split again where a new verb begins, as in "list the bugs and close them"."""
    parts: list[str] = []
    words = _VALUE.sub("", _FILE_NAME.sub("file", _ABOUT_THE_TOOL.sub("", message)))
    for sentence in _SENTENCE_END.split(words):
        first, *rest = _JOINT.split(" ".join(sentence.split()))
        parts.append(first)
        for joint, clause in zip(rest[::2], rest[1::2], strict=True):
            if "," in joint or (_starts_with_verb(clause) and terms(clause)[0] not in _NO_THING):
                parts.append(clause)
            else:
                parts[-1] += joint + clause
    parts = [_ASKS_TO_READ.sub("list", part) for part in parts if set(terms(part)) - _NO_THING]
    return parts[:_MAX_PARTS]


def _starts_with_verb(clause: str) -> bool:
    words = terms(clause)
    return words[:1] in INTENTS or (
        not _BEFORE_AN_OBJECT.isdisjoint(words[1:2]) and words[0] not in _NO_THING
    )


def _things(part: str) -> list[str]:
    """The runs of words between its verb, articles and prepositions: "issues", "milestone"."""
    words = part.split()[_starts_with_verb(part) :]
    runs = groupby(words, key=lambda word: bool(set(terms(word)) - _NO_THING))
    return [_without_state(list(run)) for is_thing, run in runs if is_thing]


def _without_state(words: list[str]) -> str:
    """The words less a leading state, which is only a filter: "open issues" are listed as issues."""
    is_state = len(words) > 1 and (terms(words[0]) in INTENTS or words[0].endswith("ed"))
    return " ".join(words[is_state:]).lower()


def _actions(parts: list[str]) -> Iterator[str]:
    """The searches for the parts: each whole, and as its verb with its object or its pronoun's."""
    subject = ""
    for part in parts:
        things = _things(part)
        if not _starts_with_verb(part):
            yield part
            subject = subject or next(iter(things), "")
            continue
        verb = part.split()[0]
        refers_back = not _PRONOUNS.isdisjoint(terms(part)) and subject
        yield f"{part} {subject}" if refers_back else part
        target = subject if refers_back and not things else next(iter(things), "")
        # A verb that search does not know is often a noun to the API: to comment is to create a comment.
        yield f"{verb} a {target}" if terms(verb) in INTENTS else f"add {verb} to {target}"
        subject = subject or target
