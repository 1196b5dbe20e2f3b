"""A model's prices, sizes and abilities: from the settings, or else from the table that LiteLLM ships."""

import json
import mmap
import re
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tinsmith.models.media import KINDS, Kind
from tinsmith.workspace.settings import ModelSettings, Settings

Json = dict[str, Any]
DEFAULT_CONTEXT = 32_768
_LONGEST_ENTRY = 32_768
_MILLION = 1_000_000
_NOTHING_SET = ModelSettings()
_ABILITIES = {"images": "supports_vision", "pdfs": "supports_pdf_input"}
_LONG_PROMPT_RATE = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def cost(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        fresh = max(input_tokens - cache_read - cache_write, 0)
        prompt = fresh * self.input + cache_read * self.cache_read + cache_write * self.cache_write
        return (prompt + output_tokens * self.output) / _MILLION


@dataclass(frozen=True)
class ModelFacts:
    """What is known of one model: `own` from the settings, over `listed` from the table."""

    name: str
    own: ModelSettings
    listed: Json
    served_context: int | None = None

    @classmethod
    def of(
        cls, name: str, settings: Settings, reported: str = "", served_context: int | None = None
    ) -> "ModelFacts":
        """Look a model up.

        `reported` is the name that its provider gave in a reply, such as a deployment's model.
        """
        own = settings.models.get(name, _NOTHING_SET)
        listed = entry(own.base_model or name)
        if not listed and reported:
            listed = entry(f"{provider_of(name)}/{reported}")
        return cls(name, own, listed, served_context)

    @property
    def known_context(self) -> int | None:
        return self.own.context or self.listed.get("max_input_tokens") or self.served_context

    @property
    def context(self) -> int:
        return int(self.known_context or DEFAULT_CONTEXT)

    @property
    def guess_warning(self) -> str | None:
        if self.known_context:
            return None
        return (
            f"The context size of {self.name} is unknown, so it is taken to be {DEFAULT_CONTEXT:,} tokens. "
            f'Set `context` or `base_model` under [models."{self.name}"] in tinsmith.toml.'
        )

    @property
    def sees(self) -> frozenset[Kind]:
        if self.own.sees is not None:
            return frozenset(self.own.sees)
        return frozenset(kind for kind in KINDS if self.listed.get(_ABILITIES[kind]))

    def price(self, input_tokens: int = 0) -> Price | None:
        """The price for a prompt of this length, since some models charge more once it is long.

        None if unknown.
        """
        own, listed = self.own, self.listed
        tiers = [
            (int(tier[2]) * 1000, tier[1]) for key in listed if (tier := _LONG_PROMPT_RATE.fullmatch(key))
        ]
        _, suffix = max((tier for tier in tiers if input_tokens > tier[0]), default=(0, ""))

        def rate(key: str, override: float | None) -> float | None:
            if override is not None:
                return override
            per_token = listed.get(key + suffix, listed.get(key))
            return None if per_token is None else round(float(per_token) * _MILLION, 9)

        fresh = rate("input_cost_per_token", own.input_price)
        output = rate("output_cost_per_token", own.output_price)
        if fresh is None or output is None:
            return None
        cache_read = rate("cache_read_input_token_cost", own.input_price)
        cache_write = rate("cache_creation_input_token_cost", own.input_price)
        return Price(fresh, output, fresh if cache_read is None else cache_read, cache_write or fresh)


def provider_of(name: str) -> str:
    provider, slash, _ = name.partition("/")
    return provider if slash else str(entry(name).get("litellm_provider", ""))


def retirement(name: str) -> str | None:
    """A sentence, if the table has a date on which the provider stops serving the model."""
    listed = entry(name)
    if not (day := listed.get("deprecation_date")):
        return None
    successor = f" Its successor is {listed['successor_model']}." if "successor_model" in listed else ""
    return f"{name} has the retirement date {day}.{successor}"


@lru_cache(maxsize=1024)
def entry(name: str) -> Json:
    """A model's entry in the table, which lists some with their provider and some without.

    Empty if unknown.
    """
    name = re.sub(r"/(responses|converse)/", "/", name, count=1)  # these choose an API, not a model
    if listed := _find(name):
        return listed
    provider, _, model = name.partition("/")
    if provider == "openrouter":
        # Its names are the makers' own, but for dots in Claude's versions and `google` for Gemini.
        model = model.replace("google/", "gemini/", 1)
        return entry(model) or entry(model.replace(".", "-"))
    listed = _find(model) if model else {}
    return listed if listed.get("litellm_provider", "").startswith(provider) else {}


def table_path() -> Path:
    package = find_spec("litellm")
    assert package and package.origin
    return Path(package.origin).with_name("model_prices_and_context_window_backup.json")


def _find(key: str) -> Json:
    # Parsing all 5 MB would hold the event loop for 70 ms; finding one entry takes a few.
    opening = json.dumps(key).encode() + b": {"
    with table_path().open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as table:
        if (found := table.find(opening)) < 0:
            return {}
        start = found + len(opening) - 1
        text = table[start : start + _LONGEST_ENTRY].decode(errors="ignore")
    listed: Json = json.JSONDecoder().raw_decode(text)[0]
    return listed if "litellm_provider" in listed and key != "sample_spec" else {}
