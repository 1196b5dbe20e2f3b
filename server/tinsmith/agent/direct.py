"""A run that is one tool call, with no agent."""

from dataclasses import replace

from tinsmith.agent.mind import Mind
from tinsmith.home import Home
from tinsmith.runs.events import ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Result, Run
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, open_context
from tinsmith.tools.primitives import PRIMITIVES
from tinsmith.tools.toolbox import call_tool


async def drive(home: Home, log: RunLog) -> None:
    run = log.run
    if returned := log.of(ToolReturned):
        result = returned[-1].result
    else:
        context = await open_context(home, log, "1", run.input["tool"], Mind(home, log).llm)
        if run.input["tool"] not in PRIMITIVES:
            # The cap is there to spare a model's context. A program wants all of its tool's result.
            context = replace(context, output_bytes=PROGRAM_OUTPUT_BYTES)
        result = await call_tool(context, run.input["arguments"])
    run.status = "succeeded" if result.ok else "failed"
    run.output, run.error, run.logs, run.notes = result.result, result.error, result.logs, result.notes


def result_of(run: Run) -> Result:
    return Result(
        ok=run.status == "succeeded", result=run.output, error=run.error, logs=run.logs, notes=run.notes
    )
