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
from ..workloads.scenarios import SCENARIOS
from .context import Context


def consult(
    context: Context, name: str, workers: int | None, subscriber_sql: str
) -> list[OracleRun]:
    """Raises after the last build if one that is under test diverged."""
    if workers is not None:
        bounded(workers, 1, MAX_WORKERS, "workers")
    try:
        scenario = SCENARIOS[choice(name, list(SCENARIOS))]
    except UsageError as error:
        raise UsageError(f"scenario {error}") from None
    scenario = replace(scenario, on_subscriber=f"{scenario.on_subscriber}\n{subscriber_sql}")
    pool, settings = context.pool, context.pool.settings
    record = Record(
        builds=pool.facts(), strict=settings.strict, workloads={scenario.name: scenario.description}
    )
    context.parts.append(lambda: record)
    for number, build in enumerate(context.setup(None, scenario.subscription).builds):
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
