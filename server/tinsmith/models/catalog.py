"""Prices and context sizes: from the settings, or else from the table that LiteLLM ships."""

import json
import mmap
import re
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from tinsmith.models.shapes import Json
from tinsmith.workspace.settings import ModelSettings, Settings

DEFAULT_CONTEXT = 32_768
_LONGEST_ENTRY = 32_768
_MILLION = 1_000_000
_NOTHING_SET = ModelSettings()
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


def configured(name: str, settings: Settings) -> ModelSettings:
    return settings.models.get(name, _NOTHING_SET)


def provider_of(name: str) -> str:
    provider, slash, _ = name.partition("/")
    return provider if slash else str(entry(name).get("litellm_provider", ""))


def context_size(name: str, settings: Settings) -> int:
    return configured(name, settings).context or int(entry(name).get("max_input_tokens") or DEFAULT_CONTEXT)


def price(name: str, settings: Settings, input_tokens: int = 0) -> Price | None:
    """Some models charge more for every token once the prompt is long, hence `input_tokens`."""
    own, listed = configured(name, settings), entry(name)
    tiers = [(int(tier[2]) * 1000, tier[1]) for key in listed if (tier := _LONG_PROMPT_RATE.fullmatch(key))]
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


@lru_cache(maxsize=1024)
def entry(name: str) -> Json:
    """The table lists some models with their provider and some without. Empty for an unknown model."""
    if listed := _find(name):
        return listed
    provider, _, model = name.partition("/")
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
