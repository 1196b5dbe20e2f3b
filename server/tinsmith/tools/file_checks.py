"""What is checked of a file, by its kind: when it is written, and when it is released."""

from typing import Any

from tinsmith.files.paths import matches
from tinsmith.tools.context import Context

MODULES, WORKFLOWS = "*.{js,mjs}", "workflows/*.{yaml,yml}"


async def check_file(context: Context, path: str) -> dict[str, Any]:
    """Check a file by its kind, and give what there is to report of it. Raises if it cannot be used."""
    for pattern, check in context.home.file_checks.items():
        if matches(path, pattern):
            return await check(context, path)
    return {}
