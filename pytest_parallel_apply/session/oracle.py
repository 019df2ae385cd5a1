"""What `pa_oracle` does: a scenario on every build, judged."""

from dataclasses import replace

from ..errors import CheckFailed, Error, InvalidDrain, UsageError
from ..judging.answers import of_oracle
from ..judging.policy import judge_oracle
from ..oracle.examination import examine
from ..record import OracleRun, Record, State
from ..report import reasons
from ..settings.model import MAX_WORKERS
from ..settings.parsing import bounded, choice
from ..workloads.composed import naming
from ..workloads.composed.scenario import ComposedScenario
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from ..workloads.scenarios import SCENARIOS, Scenario
from .blame import Unsupported
from .context import Context


def _scenario(name: str) -> Scenario:
    if name.lower() not in SCENARIOS and naming.is_composed(name):
        return ComposedScenario.of(Composed(name))
    try:
        return SCENARIOS[choice(name, list(SCENARIOS))]
    except UsageError as error:
        raise UsageError(f"scenario {error}") from None


def consult(
    context: Context, name: str, workers: int | None, subscriber_sql: str
) -> list[OracleRun]:
    """Raises after the last build if one that is under test diverged."""
    if workers is not None:
        bounded(workers, 1, MAX_WORKERS, "workers")
    scenario = _scenario(name)
    scenario = replace(scenario, on_subscriber=f"{scenario.on_subscriber}\n{subscriber_sql}")
    pool, settings = context.pool, context.pool.settings
    record = Record(
        builds=pool.facts(), strict=settings.strict, workloads={scenario.name: scenario.description}
    )
    recipe = Recipe(scenario, settings.profile)
    if too_old := [b.label for b in pool.builds if b.major < recipe.needs.oldest_version]:
        raise Unsupported(recipe.too_old(too_old[0]))
    context.parts.append(lambda: record)
    for number, build in enumerate(context.setup(None, recipe.subscription).builds):
        run = OracleRun(
            test=context.test,
            build=build.label,
            scenario=scenario.name,
            workers=workers or 0,
            verdict="pass",
        )
        exempt = settings.comparing and not number
        try:
            with pool.guard():
                examine(pool, pool.builds[number], build, scenario, run)
        except Error as error:
            if not (isinstance(error, InvalidDrain) or (exempt and error.build)):
                raise context.blame(error) from None
            run.verdict, run.reason = "fail", str(error)
        record.oracles.append(judge_oracle(run, settings.require_parallel and not exempt))
    record.oracles = reasons.worded(record).oracles
    if failed := [run for run in record.oracles if of_oracle(run, record).state == State.REFUTED]:
        lines = [f"oracle {run.scenario} on {run.build}: {run.reason}" for run in failed]
        if subscriber_sql and all(run.verdict == "fail" for run in record.oracles):
            lines.insert(0, "every build diverges, so suspect the test's subscriber_sql first")
        raise CheckFailed(
            "\n".join([*lines, f"  seed: {settings.seed}", f"  rerun: {context.rerun}"])
        )
    return record.oracles
