"""Runs are counted a moment after they end, so that no answer waits for the metrics or for their import."""

import asyncio
from typing import TYPE_CHECKING

from tinsmith.home import Home
from tinsmith.runs.log import RunLog

if TYPE_CHECKING:
    from tinsmith.telemetry.metrics import Metrics

COUNT_AFTER_SECONDS = 0.1


class Tally:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._uncounted: list[RunLog] = []

    def observe(self, log: RunLog) -> None:
        if log.run.finished:
            if not self._uncounted:
                asyncio.get_running_loop().call_later(COUNT_AFTER_SECONDS, self.metrics)
            self._uncounted.append(log)

    def metrics(self) -> "Metrics":
        """With every run that has ended by now."""
        from tinsmith.telemetry.metrics import Metrics

        metrics = self._home.part(Metrics)
        ended, self._uncounted = self._uncounted, []
        for log in ended:
            metrics.count(log)
        return metrics
