"""Ranks operations for a query in plain words.

A first pass scores how much of the query each operation covers. The best are then judged on the
reverse: how little else they are about, and whether they do what the query's verb asks.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from tinsmith.sources.openapi.index import Index, Profile
from tinsmith.sources.openapi.model import Operation
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.words import Concept, Phrase, SearchQuery, near_spellings, terms, understand

_SHORTLIST = 50
_CLOSE = 0.3
_FOCUS, _RESOURCE, _ORDER, _ACTION, _DEPTH, _DEPRECATED, _NAMED_SPEC = 0.28, 0.12, 0.08, 0.33, 0.012, 0.1, 0.3
# How well an operation's action (inner keys) serves an intent.
_SUITS: dict[str | None, dict[str, float]] = {
    "list": {"list": 1, "search": 0.7, "get": 0.6},
    "get": {"get": 1, "list": 0.9, "search": 0.7},
    "search": {"search": 1, "list": 0.8, "get": 0.7},
    "create": {"create": 1, "do": 0.7, "update": 0.5},
    "update": {"update": 1, "do": 0.6, "create": 0.4, "delete": 0.1},
    "delete": {"delete": 1, "do": 0.5, "update": 0.2},
    None: {"list": 0.5, "get": 0.5, "search": 0.4, "do": 0.4, "create": 0.3, "update": 0.3, "delete": 0.1},
}


@dataclass(frozen=True, slots=True)
class Hit:
    spec: Spec
    operation: Operation
    score: float
    coverage: float = 1.0
    """How much of the query it accounts for. Words that no spec uses count against it."""

    action: str = ""
    """What the operation does: list, get, search, create, update, delete or do."""

    @property
    def is_close(self) -> bool:
        return self.coverage >= _CLOSE


def search(specs: Sequence[Spec], text: str, limit: int) -> list[Hit]:
    """The best operations first. With no words to go by, all of them in the spec's order."""
    if not text.strip():
        return [Hit(spec, operation, 0) for spec in specs for operation in spec.operations.values()][:limit]
    query = understand(text)
    ranking = _Ranking(query, [spec.api.index for spec in specs])
    hits = []
    for spec in specs:
        index = spec.api.index
        gains = ranking.gains(index)
        scores = ranking.scores(index, gains, max(limit, _SHORTLIST))
        if (named := index.by_name.get(text.strip().lower())) is not None:
            scores[named], gains[named] = scores.get(named, 0) + 2, ranking.asked
        bonus = _NAMED_SPEC if len(specs) > 1 and set(terms(spec.name)[:1]) & set(query.words) else 0
        hits += [
            Hit(spec, profile.operation, score + bonus, gains[number] / ranking.asked, profile.action)
            for number, score in scores.items()
            if (profile := index.profiles[number])
        ]
    return heapq.nlargest(limit, hits, key=lambda hit: hit.score)


class _Ranking:
    def __init__(self, query: SearchQuery, indexes: list[Index]) -> None:
        self.indexes = indexes
        self.size = sum(len(index.profiles) for index in indexes)
        self.suits = _SUITS[query.intent]
        self.rarities: dict[str, float] = {}
        readings = [self.readings(concept, query) for concept in query.concepts]
        self.sureness: dict[str, float] = {}
        for phrase, sure in sorted(
            (pair for each in readings for pair in each.items()), key=lambda pair: pair[1]
        ):
            self.sureness |= dict.fromkeys(phrase, math.sqrt(sure))
        self.pairs = set(pairwise(word for word in query.words if word in self.sureness))
        self.wants = [
            (concept, self.worth(each, concept))
            for concept, each in zip(query.concepts, readings, strict=True)
            if each
        ]
        self.total = sum(max(want.values()) for _, want in self.wants) or 1
        unknown = (concept for concept, each in zip(query.concepts, readings, strict=True) if not each)
        self.asked = self.total + self.rarity("") * sum(concept.weight for concept in unknown)

    def knows(self, phrase: Phrase) -> bool:
        return bool(phrase) and any(index.holding(phrase) for index in self.indexes)

    def rarity(self, term: str) -> float:
        if term not in self.rarities:
            count = sum(len(index.postings.get(term, ())) for index in self.indexes)
            self.rarities[term] = math.log(2 + self.size / (count + 3))
        return self.rarities[term]

    def readings(self, concept: Concept, query: SearchQuery) -> dict[Phrase, float]:
        """The ways to say a concept that some spec uses, also with words joined or spelled differently."""
        joined = {
            (a + b,): 1.0
            for a, b in pairwise(query.words)
            if 1 in (concept.readings.get((w,)) for w in (a, b))
        }
        known = {phrase: sure for phrase, sure in (joined | concept.readings).items() if self.knows(phrase)}
        (word, *others), *related = concept.readings
        if known or others or related or not 5 <= len(word) <= 30:
            return known
        return {phrase: 0.8 for phrase in near_spellings(word) if self.knows(phrase)}

    def worth(self, readings: dict[Phrase, float], concept: Concept) -> dict[Phrase, float]:
        """What each reading adds to a score.

        A rare synonym of a common word is worth no more than the word.
        """
        rarities = {phrase: max(map(self.rarity, phrase)) for phrase in readings}
        ceiling = max((rarities[phrase] for phrase, sure in readings.items() if sure == 1), default=math.inf)
        return {
            phrase: concept.weight * sure * min(rarities[phrase], ceiling)
            for phrase, sure in readings.items()
        }

    def gains(self, index: Index) -> dict[int, float]:
        """The worth of the query's words that each operation has."""
        covered: dict[int, float] = {}
        profiles, suits = index.profiles, self.suits
        for concept, want in self.wants:
            best: dict[int, float] = {}
            for phrase, worth in want.items():
                for number, weight in index.holding(phrase).items():
                    if weight * worth > best.get(number, 0):
                        best[number] = weight * worth
            for number, gain in best.items():
                # In an operation that does something else, the word is no verb: "list opened milestones".
                if not concept.is_verb or profiles[number].action in suits:
                    covered[number] = covered.get(number, 0) + gain
        return covered

    def scores(self, index: Index, covered: dict[int, float], count: int) -> dict[int, float]:
        profiles, suits, total = index.profiles, self.suits, self.total
        rough = {
            number: gain / total
            + _ACTION * suits.get(profiles[number].action, 0)
            - _DEPTH * profiles[number].depth
            for number, gain in covered.items()
        }
        shortlist = sorted(rough, key=rough.__getitem__, reverse=True)[:count]
        return {number: rough[number] + self.fit(profiles[number]) for number in shortlist}

    def fit(self, profile: Profile) -> float:
        return (
            _FOCUS * self.share_asked_for(profile.subject)
            + _RESOURCE * self.share_asked_for(profile.resource)
            + _ORDER * (not self.pairs.isdisjoint(pairwise(profile.title)))
            - _DEPRECATED * profile.operation.deprecated
        )

    def share_asked_for(self, words: frozenset[str] | Phrase) -> float:
        asked = whole = 0.0
        for word in words:
            rarity = self.rarity(word)
            whole += rarity
            asked += rarity * self.sureness.get(word, 0)
        return asked / whole if whole else 0
