"""Calls to language models: providers, retries, pacing, fallbacks and prices."""

from tinsmith.models.catalog import Price
from tinsmith.models.client import Models, Patience
from tinsmith.models.shapes import Reply, ToolCall

__all__ = ["Models", "Patience", "Price", "Reply", "ToolCall"]
