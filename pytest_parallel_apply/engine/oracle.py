"""What `pa_oracle` does: a scenario on every build, judged."""

from dataclasses import replace
from functools import partial

from ..errors import Error, InvalidDrain, UsageError
from ..judging import failures
from ..judging.answers import of_oracle
from ..judging.policy import judge_oracle
from ..oracle.examination import examine
from ..record import Cell, OracleRun, Record, State
from ..replication.demands import MOST_RUNNING
from ..report import reasons
from ..settings.model import MAX_WORKERS
from ..settings.parsing import bounded, choice
from ..workloads.composed import naming
from ..workloads.composed.scenario import ComposedScenario
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from ..workloads.scenarios import SCENARIOS, Scenario
from .attempts import Attempts, Unsupported, first_failing, sound_tries
from .context import Context


def _scenario(name: str) -> Scenario:
    if name.lower() not in SCENARIOS and naming.is_composed(name):
        return ComposedScenario.of(Composed(name))
    try:
        return SCENARIOS[choice(name, list(SCENARIOS))]
    except UsageError as error:
        raise UsageError(f"scenario {error}") from None


def check(context: Context, name: str, workers: int | None, subscriber_sql: str) -> list[OracleRun]:
    """Raises if a build diverged where the baseline did not."""
    if workers is not None:
        bounded(workers, 1, MAX_WORKERS, "workers")
    scenario = _scenario(name)
    scenario = replace(scenario, on_subscriber=f"{scenario.on_subscriber}\n{subscriber_sql}")
    pool, settings = context.pool, context.pool.settings
    record = Record(
        builds=pool.facts(),
        against=settings.against,
        strict=settings.strict,
        known=list(settings.known),
        workloads={scenario.name: scenario.description},
    )
    recipe = Recipe(scenario, settings.profile)
    if too_old := [b.label for b in pool.builds if not recipe.runs_on(b)]:
        raise Unsupported(recipe.too_old(too_old[0]))
    context.parts.append(lambda: record)
    cell = Cell(build="", workload=scenario.name, workers=workers or 0, test=context.test)
    cell.family = "oracle"
    attempts = Attempts(cell, context.named, own_sql=bool(subscriber_sql))
    record.failures = attempts.failures
    runs = _examined(context, recipe, scenario, attempts, cell)
    for label in filter(runs.__contains__, record.labels):
        required = settings.require_parallel and label != record.baseline
        record.oracles.append(judge_oracle(runs[label], required))
    record.oracles = reasons.worded(record).oracles
    found = failures.findings(record)
    failing = first_failing(found)
    if failing and (
        failing.fault == "machine" or not isinstance(attempts.error_of(failing), InvalidDrain)
    ):
        raise context.error_for(failing, attempts)
    blamed = {each.build for each in found if each.fails}
    failed = [
        run
        for run in record.oracles
        if run.build in blamed or of_oracle(run, record).state == State.REFUTED
    ]
    if failed:
        lines = [f"oracle {run.scenario} on {run.build}: {run.reason}" for run in failed]
        if subscriber_sql and all(run.verdict == "fail" for run in record.oracles):
            lines.insert(0, "every build diverges, so suspect the test's subscriber_sql first")
        raise context.check_failed([*lines, f"  seed: {settings.seed}"])
    return record.oracles


def _examined(
    context: Context, recipe: Recipe, scenario: Scenario, attempts: Attempts, cell: Cell
) -> dict[str, OracleRun]:
    """Each build's last run. After a failure, all run it again on new servers."""
    pool, runs, tries = context.pool, {}, 0
    amended = {b.label: b for b in context.setup(None, recipe.subscription).builds}
    pool.backlog_cache(None)
    while True:
        builds = [build for build in pool.builds if build.label not in attempts.broken]
        signalled = False
        for start in range(0, len(builds), MOST_RUNNING):
            with context.guard():
                tasks = {}
                for pair in pool.claim(builds[start : start + MOST_RUNNING]):
                    label = pair.build.label
                    runs[label] = OracleRun(
                        test=cell.test,
                        build=label,
                        scenario=scenario.name,
                        workers=cell.workers,
                        verdict="pass",
                    )
                    tasks[pair] = partial(
                        examine, pool, pair, amended[label], scenario, runs[label]
                    )
                for pair, error in zip(tasks, pool.attempt(tasks), strict=True):
                    if isinstance(error, Error):
                        pool.raise_unless_of_a_build(error)
                        failure, run = attempts.add(error), runs[pair.build.label]
                        run.verdict, run.reason = "fail", str(error)
                        signalled |= (
                            failure.kind in failures.NOT_OF_A_BUILD and failure.attempt == 1
                        )
                        pool.discard([pair])
        tries += 1
        if not (signalled or attempts.needs_another_try(list(amended), tries, sound_tries(pool))):
            return runs
        pool.discard()
