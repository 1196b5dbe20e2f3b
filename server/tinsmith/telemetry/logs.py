"""The server's log, as text or as one JSON object a line. It names runs, and holds none of their content."""

import logging

from tinsmith.errors import Invalid
from tinsmith.home import Home
from tinsmith.runs.log import RunLog

logger = logging.getLogger("tinsmith.runs")


def start(home: Home) -> None:
    style = _choice(home, "TINSMITH_LOG_FORMAT", ("text", "json"), "text")
    levels = ("debug", "info", "warning", "error")
    level = _choice(home, "TINSMITH_LOG_LEVEL", levels, "info" if style == "json" else "warning")
    handler = logging.StreamHandler()
    handler.setFormatter(
        _json() if style == "json" else logging.Formatter("{asctime} {levelname} {message}", style="{")
    )
    # Libraries stay at warnings: below that, HTTP clients log URLs, with any secret in them.
    logging.basicConfig(handlers=[handler], level=logging.ERROR if level == "error" else logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("tinsmith").setLevel(level.upper())
    if logger.isEnabledFor(logging.INFO):
        home.runner.observers.append(_log_run)


def _log_run(log: RunLog) -> None:
    run = log.run
    fields = {
        "run": run.id,
        **run.model_dump(
            include={"kind", "workspace", "release", "caller", "conversation", "parent", "status"}
        ),
        "error": run.error and run.error.code,
        "seconds": run.ended and round(run.ended - run.created, 4),
        **run.usage.model_dump(),
    }
    logger.info("%s %s in %s: %s", run.kind, run.id, run.workspace, run.status, extra=fields)


def _json() -> logging.Formatter:
    from pythonjsonlogger.json import JsonFormatter

    names = {"levelname": "level", "name": "logger"}
    return JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")


def _choice(home: Home, variable: str, choices: tuple[str, ...], default: str) -> str:
    value = home.config.environ.get(variable, "").strip().lower() or default
    if value not in choices:
        raise Invalid("bad_setting", f"{variable} cannot be {value!r}.", f"Use one of: {', '.join(choices)}.")
    return value
