"""What every model call pays before the task: the built-in prompt and the eight tools' definitions."""

import json
import tempfile
from pathlib import Path

from bench.harness import SPECS, Ratio, tokenizer
from tests.support.server import Server


def measure() -> list[Ratio]:
    encoding = tokenizer("o200k_base")
    spec = next(SPECS.glob("github*"))
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home", NL_TOKEN="x" * 20) as server:
        prompt = server.workspace({spec.name: spec.read_bytes()}, allow=["api.github.com"]).get("/prompt")
    system, tools = (len(encoding.encode(text)) for text in (prompt["system"], json.dumps(prompt["tools"])))
    detail = f"{system} of prompt and {tools} of {len(prompt['tools'])} tools, with GitHub's spec (o200k)"
    return [Ratio("Fixed tokens in a model call", system + tools, detail, at_most=1500, unit="")]
