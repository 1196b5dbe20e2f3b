"""Ranking tools for a query or a task, in the vocabulary that operations are ranked in."""

import re
from collections.abc import Mapping

from tinsmith.sources.openapi.words import INTENTS, STOP, SearchQuery, terms, understand
from tinsmith.workspace.release import Tool

CLOSE = 0.5
"""A tool that scores this much is offered before any operation."""
_RELEVANT = 0.25
_COVERAGE, _FOCUS = 0.6, 0.4
# A task mentions far more than any one tool does, so this much of it counts as all.
_ENOUGH_CONCEPTS = 4.0
_SENTENCES = 20


def rank(text: str, tools: Mapping[str, Tool]) -> list[tuple[str, float]]:
    """The keys of the tools that have to do with the text, best first, with scores up to 1."""
    sentences = re.split(r"(?<=[.?!:;])\s+|\n+", text.strip(), maxsplit=_SENTENCES)
    queries = [understand(sentence) for sentence in sentences] if tools else []
    scores = {key: max(_score(query, tool) for query in queries) for key, tool in tools.items()}
    return sorted(
        ((key, score) for key, score in scores.items() if score >= _RELEVANT), key=lambda hit: -hit[1]
    )


def _score(query: SearchQuery, tool: Tool) -> float:
    name = terms(tool.name)
    if name and name == query.words:
        return 1
    words = {*name, *terms(tool.description[:1000]), *terms(" ".join(parameter_names(tool)))}
    asked: set[str] = set()
    gains = []
    for concept in query.concepts:
        found = {phrase: sure for phrase, sure in concept.readings.items() if words.issuperset(phrase)}
        gains.append(concept.weight * max(found.values(), default=0))
        asked.update(word for phrase in found for word in phrase)
    # The verb alone is no match: "list teams" is not after listIssues.
    if not any(gains[1:] if query.intent and len(gains) > 1 else gains):
        return 0
    subject = [word for word in name if word not in STOP and (word,) not in INTENTS]
    focus = sum(word in asked for word in subject) / len(subject) if subject else 0
    coverage = sum(gains) / min(sum(concept.weight for concept in query.concepts), _ENOUGH_CONCEPTS)
    return _COVERAGE * min(coverage, 1) + _FOCUS * focus


def parameter_names(tool: Tool) -> list[str]:
    properties = tool.parameters.get("properties")
    return list(properties) if isinstance(properties, dict) else []
