"""The library: tested tools, versioned, which other code imports from `@library/`."""

from tinsmith.tools.library.pins import pinned_library
from tinsmith.tools.library.registry import register

__all__ = ["pinned_library", "register"]
