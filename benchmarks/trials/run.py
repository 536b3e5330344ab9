"""Running the checks on a trial, and turning whatever goes wrong into a breach."""

import multiprocessing
import signal
import time
import warnings
from collections.abc import Collection
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks.trials.laws import CHECKS
from benchmarks.trials.scenarios import Scenario
from benchmarks.trials.tables import table_trial
from benchmarks.trials.trial import Trial

MAX_SECONDS = 900


class Breach(NamedTuple):
    """One broken law. `check` found it, and `failure` is "refused" or "crashed" if it ended in an exception."""

    check: str
    text: str
    failure: str = ""

    @property
    def kind(self) -> str:
        """The law and the check. The trial's own fit belongs to no law."""
        law = f"law {CHECKS[self.check].law}, " if self.check in CHECKS else ""
        return f"{law}{self.check} {self.failure}".strip()


@dataclass
class Verdict:
    name: str
    description: str
    breaches: list[Breach] = field(default_factory=list)
    n_comparisons: int = 0
    cpu_seconds: float = 0.0


def judge(trial: Trial, checks: Collection[str] = CHECKS) -> Verdict:
    """Run those of the named checks that suit the trial."""
    verdict, started = Verdict(trial.name, trial.description), time.process_time()
    suitable = [name for name in checks if trial.spare is not None or CHECKS[name].on_tables]
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for current in ["fit", *suitable]:
            try:
                if current == "fit":
                    trial.losses()
                    continue
                for comparison in CHECKS[current].run(trial):
                    verdict.n_comparisons += 1
                    if comparison.is_breach:
                        verdict.breaches.append(Breach(current, str(comparison)))
            except Exception as error:
                failure = "refused" if isinstance(error, ValueError) else "crashed"
                verdict.breaches.append(Breach(current, f"{type(error).__name__}: {error}", failure))
                if current == "fit":
                    break
    verdict.cpu_seconds = time.process_time() - started
    return verdict


def judge_named(name: str, checks: Collection[str]) -> Verdict:
    """Judge a scenario by its seed, or a table by its `package/item`."""
    trial = Scenario.draw(int(name)).trial() if name.isdigit() else table_trial(name)
    return Verdict(name, "no column can be the target") if trial is None else judge(trial, checks)


def judge_apart(name: str, checks: Collection[str]) -> Verdict:
    """Judge in a process of its own, so that a crash of the interpreter or a hang is one more breach."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context, initializer=signal.alarm, initargs=(MAX_SECONDS,)) as process:
        try:
            return process.submit(judge_named, name, checks).result()
        except BrokenExecutor:
            return Verdict(name, "unfinished", [Breach("process", f"it died, or ran for {MAX_SECONDS} s", "crashed")])
