"""The usual design: a pydantic-ai agent behind FastAPI, whose tool starts Deno for each call."""

import asyncio
import os
import sys

import uvicorn
from deno import find_deno_bin
from fastapi import FastAPI
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel

DENO = [find_deno_bin(), "run", "--no-prompt", "--no-config", f"--allow-net={os.environ['API_HOST']}", "-"]
agent = Agent(OpenAIChatModel(os.environ["MODEL"]), instructions="Do the task by running JavaScript.")
app = FastAPI()


@agent.tool_plain
async def execute_code(code: str) -> str:
    """Run JavaScript, and return its value as JSON."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*DENO, stdin=pipe, stdout=pipe, stderr=pipe)
    output, errors = await process.communicate(
        f"console.log(JSON.stringify(await (async () => {{{code}}})()))".encode()
    )
    return (errors if process.returncode else output).decode()


class Chat(BaseModel):
    message: str


@app.post("/chat")
async def chat(body: Chat) -> dict[str, str]:
    return {"output": (await agent.run(body.message)).output}


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
