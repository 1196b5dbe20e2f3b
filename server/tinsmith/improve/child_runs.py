"""The child runs of `improve`: trials of a version, and builders."""

import asyncio
from collections.abc import Iterable
from itertools import chain, count

from tinsmith.agent.prompt import prompt_text
from tinsmith.errors import Invalid, Unavailable
from tinsmith.evals.crashes import crashing_checks
from tinsmith.evals.definition import Eval
from tinsmith.evals.shapes import APART, Arm, TrialEnded, TrialResult, Vetted
from tinsmith.evals.trials import Trials, together
from tinsmith.home import Home
from tinsmith.improve.budget import ImproveBudget, OutOfBudget
from tinsmith.improve.shapes import MIN_TRIALS, ImproveInput
from tinsmith.improve.versions import Version, VersionLayers
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import RunOptions
from tinsmith.workflows.catalog import workflow_name

_RESULTS = ("data/**", "*.{json,jsonl,ndjson,md,txt,csv,tsv,yaml,yml,xml,html,svg,sql,log,diff,patch}")
"""The files that a worker may write, which include no code. They are discarded with its trial."""


class ChildRuns:
    """Starts the trials and builders of one `improve` run, within its budget."""

    def __init__(
        self, home: Home, log: RunLog, given: ImproveInput, trials: Trials, version_layers: VersionLayers
    ) -> None:
        self.home = home
        self.log = log
        self.version_layers = version_layers
        self.plan = given.plan
        self.eval = given.eval
        self.budget = ImproveBudget(home, log, self.plan)
        self._trials = trials
        self._at_once = asyncio.Semaphore(self.plan.at_once)
        self._lost = {
            (each.result.arm, each.result.seed) for each in log.of(TrialEnded) if each.result.cause in APART
        }

    async def vet(self) -> None:
        if flaw := await self._trials.vet(self.eval, self.plan.seeds):
            raise self._broken(flaw)
        await self.budget.recount()

    def workflow_of(self, version: Version) -> str | None:
        return self.plan.workflow if self.plan.workflow in map(workflow_name, version.files) else None

    async def run(self, version: Version, seeds: Iterable[int]) -> list[TrialResult]:
        """Try a version on these seeds. Asked again, it gives the same trials."""
        terms = RunOptions(
            layers=await self.version_layers.lay(version),
            writes="rehearse",
            writable=_RESULTS,
            library=version.round > 0,
            instructions=prompt_text("worker", "improve"),
            model=tuple(filter(None, [self.plan.worker_model])),
        )
        arm = Arm(name=f"round {version.round}", terms=terms)
        if workflow := self.workflow_of(version):
            arm = arm.by_workflow(workflow)
        sharing = min(self.plan.at_once, self.plan.trials)
        results = await together(self._one(self.eval, seed, arm, sharing) for seed in seeds)
        if version.round == 0 and (flaws := await crashing_checks(self.home, self.log, [self.eval], results)):
            self.log.record(Vetted(eval=self.eval.name, broken=flaws[self.eval.name]))
            raise self._broken(flaws[self.eval.name])
        lost = [result for result in results if result.cause in APART]
        # Other faults may be the version's own doing, and must not hold the work up for good.
        blameless = version.round == 0 or any(r.error and r.error.code.startswith("model_") for r in lost)
        if blameless and len(results) - len(lost) < MIN_TRIALS:
            raise self._outage(f"Too few trials of round {version.round} could be scored", lost[0])
        return results

    async def build(self, number: int, base: Version, seed: int, brief: str) -> RunLog:
        terms = RunOptions(
            layers=await self.version_layers.lay(base),
            writes="rehearse",
            instructions=prompt_text("builder", "improve"),
            model=tuple(filter(None, [self.plan.model])),
        )
        arm = Arm(name=f"builder {number}", terms=terms, worker="builder", brief=brief)
        unjudged = self.eval.model_copy(update={"scripts": self.eval.scripts - {"check.js"}, "rubric": None})
        result = await self._one(unjudged, seed, arm, sharing=1)
        if result.cause in APART:
            raise self._outage(f"The builder of round {number} could not work", result)
        return await self.home.run_store.load(result.run)

    async def _one(self, eval_: Eval, seed: int, arm: Arm, sharing: int) -> TrialResult:
        """Run one trial.

        If an outage spoilt it before the run resumed, it is tried afresh under another name.
        """
        names = chain([arm.name], (f"{arm.name}, try {number}" for number in count(2)))
        name = next(name for name in names if (name, seed) not in self._lost)
        async with self._at_once:
            result = self._trials.ended(eval_, seed, name)
            if result is None:
                terms = arm.terms.model_copy(update={"limits": self.budget.allowance(sharing)})
                arm = arm.model_copy(update={"name": name, "terms": terms})
                result = await self._trials.one(eval_, seed, arm)
                self.budget.pay(result)
        if self.budget.cut_short(result):
            raise OutOfBudget
        return result

    def _broken(self, flaw: str) -> Invalid:
        return Invalid("bad_eval", f"{self.eval.name} is broken. {flaw}", "Mend it, and then resume.")

    def _outage(self, what: str, result: TrialResult) -> Unavailable:
        hint = (
            f"Nothing is lost. Resume it, on its page or with `tinsmith improve --resume {self.log.run.id}`."
        )
        return Unavailable(
            result.error.code if result.error else "outage", f"{what}: {result.evidence}", hint
        )
