"""Turns text into search terms, and a query into what it asks for."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import Stemmer  # type: ignore[import-not-found]

Phrase = tuple[str, ...]

_VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))
_STEMMER = Stemmer.Stemmer("english", 0)
# Splits camelCase and keeps acronyms whole. Scripts without spaces are taken a character at a time.
_WORD = re.compile(
    r"k8s|[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-zß-ÿ])|[A-ZÀ-Þ]?[a-zß-ÿ]+|\d+|[\u3040-\u9fff]|[^\W\x00-\xff]+"
)
_PREAMBLE = re.compile(
    r"^\s*(please |how to |(how |where )?(do|can|could) (i|we|you) |(i|we)( want| need|'d like) to )+", re.I
)
_MAX_QUERY_WORDS = 32
_LONGEST_PHRASE = 3


@lru_cache(maxsize=50_000)
def _stems(word: str) -> Phrase:
    word = word.lower()
    return tuple(_STEMMER.stemWords(_VOCABULARY["abbreviations"].get(word, word).split()))


@lru_cache(maxsize=50_000)
def _chunk_terms(chunk: str) -> Phrase:
    return tuple(chain.from_iterable(map(_stems, _WORD.findall(chunk))))


def terms(text: str) -> Phrase:
    return tuple(chain.from_iterable(map(_chunk_terms, text.replace("/", " ").split())))


def _related() -> dict[Phrase, set[Phrase]]:
    found: dict[Phrase, set[Phrase]] = {}
    for line in _VOCABULARY["related"]["groups"].splitlines():
        peers, _, broader = line.partition(">")
        meanings = {terms(phrase) for phrase in f"{peers},{broader}".split(",")} - {()}
        for phrase in map(terms, peers.split(",")):
            found.setdefault(phrase, set()).update(meanings - {phrase})
    return found


STOP = frozenset(terms(_VOCABULARY["stop"]))
INTENTS = {
    terms(verb): intent for intent, verbs in _VOCABULARY["intents"].items() for verb in verbs.split(",")
}
IN_PATHS = {
    terms(first)[0]: terms(marked)
    for first, marked in re.findall(r"(?m)^(\w+),.*/(\w+)", _VOCABULARY["related"]["groups"])
}
_RELATED = _related()
COMMON = STOP.union(*INTENTS, *_RELATED, terms(_VOCABULARY["fixed_in_paths"]))
"""The terms that APIs use in general, which are seldom somebody's name."""
_PLAIN_VERBS = frozenset(terms(_VOCABULARY["plain_verbs"]))
_PREPOSITIONS = frozenset(terms(_VOCABULARY["prepositions"]))
_ARTICLES = frozenset(terms("a an one the"))
_SYNONYM, _PLAIN_VERB, _OTHER_VERB, _CONTEXT = 0.68, 0.3, 0.8, 0.8


@dataclass(frozen=True, slots=True)
class Concept:
    """One thing that a query mentions: the ways that a spec may say it, and how sure each way is."""

    readings: dict[Phrase, float]
    weight: float
    is_verb: bool = False
    """Surely so, as in "file a bug" but not in "file contents", where it is a noun."""


@dataclass(frozen=True, slots=True)
class SearchQuery:
    words: Phrase
    concepts: list[Concept]
    intent: str | None


def understand(query: str) -> SearchQuery:
    words = terms(_PREAMBLE.sub("", query[:1000]))[:_MAX_QUERY_WORDS]
    concepts: dict[Phrase, Concept] = {}
    intent, weight = None, 1.0
    for phrase in _phrases(words):
        # Only the opening verb says what is wanted: "open" in "list open issues" does not.
        if intent is None and not concepts and phrase in INTENTS:
            intent = INTENTS[phrase]
            worth = _PLAIN_VERB if phrase[0] in _PLAIN_VERBS else _OTHER_VERB
            is_verb = not _ARTICLES.isdisjoint(words[len(phrase) : len(phrase) + 1])
            concepts[phrase] = Concept(_readings(phrase), worth, is_verb)
        elif len(phrase) == 1 and phrase[0] in _PREPOSITIONS and len(concepts) > (intent is not None):
            weight = _CONTEXT
        else:
            concepts.setdefault(phrase, Concept(_readings(phrase), weight))
    return SearchQuery(words, [concept for concept in concepts.values() if concept.readings], intent)


def _readings(phrase: Phrase) -> dict[Phrase, float]:
    meaningful = tuple(word for word in phrase if word not in STOP)
    if not meaningful and len(phrase) == 1:
        return {}
    readings = dict.fromkeys(sorted(_RELATED.get(phrase, ())), _SYNONYM)
    if meaningful:
        readings[meaningful] = 0.5
    return readings | {phrase: 1.0}


def _phrases(words: Phrase) -> Iterator[Phrase]:
    """The words, grouped where the vocabulary knows several together."""
    at = 0
    while at < len(words):
        longer = (words[at : at + size] for size in range(_LONGEST_PHRASE, 1, -1))
        phrase = next((each for each in longer if each in _RELATED or each in INTENTS), words[at : at + 1])
        yield phrase
        at += len(phrase)


def near_spellings(word: str) -> Iterator[Phrase]:
    """What an unknown word may be: two words run together, or a slip of one letter."""
    for cut in range(3, len(word) - 2):
        yield terms(f"{word[:cut]} {word[cut:]}")
    for cut in range(1, len(word) + 1):
        head, tail = word[:cut], word[cut:]
        yield (head + tail[1:],)
        yield (head + tail[1:2] + tail[:1] + tail[2:],)
        for letter in "abcdefghijklmnopqrstuvwxyz":
            yield (head + letter + tail,)
            yield (head + letter + tail[1:],)
