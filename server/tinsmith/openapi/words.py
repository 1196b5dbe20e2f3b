"""Turns text into search terms, and a query into what it asks for."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import Stemmer

Phrase = tuple[str, ...]

_VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))
_STEMMER = Stemmer.Stemmer("english", 0)
# Splits camelCase and keeps acronyms whole. Scripts without spaces are taken a character at a time.
_WORD = re.compile(
    r"k8s|[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-zß-ÿ])|[A-ZÀ-Þ]?[a-zß-ÿ]+|\d+|[\u3040-\u9fff]|[^\W\x00-\xff]+"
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
_RELATED = _related()
_PLAIN_VERBS = {
    intent: [terms(verb) for verb in verbs.split(",")[:4]] for intent, verbs in _VOCABULARY["intents"].items()
}


@dataclass(frozen=True, slots=True)
class Concept:
    """One thing that a query mentions: the ways that a spec may say it, and how sure each way is."""

    readings: dict[Phrase, float]
    is_verb: bool = False


@dataclass(frozen=True, slots=True)
class Query:
    words: Phrase
    concepts: list[Concept]
    intent: str | None


def understand(query: str) -> Query:
    words = terms(query[:1000])[:_MAX_QUERY_WORDS]
    concepts: dict[Phrase, Concept] = {}
    intent = None
    for phrase in _phrases(words):
        readings = dict.fromkeys(_RELATED.get(phrase, ()), 0.6)
        # Only the opening verb says what is wanted: "open" in "list open issues" does not.
        is_verb = intent is None and len(concepts) <= 1 and phrase in INTENTS
        is_verb = is_verb and all(
            ("me",) in each.readings or ("i",) in each.readings for each in concepts.values()
        )
        if is_verb:
            intent = INTENTS[phrase]
            concepts.clear()  # the "I" of "how do I…" is not the current user
            readings |= {verb: 0.5 for verb in _PLAIN_VERBS[intent] if verb not in readings}
        meaningful = tuple(word for word in phrase if word not in STOP)
        if meaningful:
            readings |= {meaningful: 1.0 if meaningful == phrase else 0.5, phrase: 1.0}
        if meaningful or (readings and len(phrase) > 1):
            concepts[phrase] = Concept(readings, is_verb)
    return Query(words, list(concepts.values()), intent)


def _phrases(words: Phrase) -> Iterator[Phrase]:
    """The words, grouped where the vocabulary knows several together."""
    if words[:1] == ("how",) and words[1:2] in (("do",), ("can",), ("to",)):
        words = words[2:]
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
