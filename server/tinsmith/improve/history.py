"""What an `improve` run has done, read from its events, so that it can go on from any point."""

from tinsmith.evals.shapes import TrialEnded, TrialResult
from tinsmith.improve.shapes import PATIENCE, Round, RoundEnded
from tinsmith.improve.versions import Version
from tinsmith.runs.log import RunLog


class History:
    def __init__(self, log: RunLog) -> None:
        self._log = log

    @property
    def rounds(self) -> list[Round]:
        return [event.round for event in self._log.of(RoundEnded)]

    @property
    def versions(self) -> dict[int, Version]:
        return {version.round: version for version in self._log.of(Version)}

    @property
    def start(self) -> Round:
        """The round of the workspace as it was found."""
        return [each for each in self.rounds if each.outcome == "baseline"][-1]

    @property
    def best(self) -> Round:
        return [each for each in self.rounds if each.kept][-1]

    @property
    def finalists(self) -> list[Round]:
        """The rounds whose versions meet the held-out seeds: the baselines and the best."""
        return [each for each in self.rounds if each.outcome == "baseline" or each is self.best]

    @property
    def idle(self) -> int:
        """How many rounds there have been since the last gain."""
        return len(self.rounds) - 1 - self.best.number

    @property
    def at_plateau(self) -> bool:
        """Whether to stop: too many rounds had no gain, or no gap was found and nothing is left to gain."""
        return self.idle >= PATIENCE or (self.rounds[-1].outcome == "no_gap" and self.best.unbeatable)

    def trials(self, round_: Round) -> list[TrialResult]:
        ended = {event.result.run: event.result for event in self._log.of(TrialEnded)}
        return [ended[run] for run in round_.score.trials] if round_.score else []
