"""Which gates a cell has, and drawing rounds until they are decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import asdict, replace

from ..gate import GROSS_ROUNDS, RUN_FAIL_BUDGET, above, below
from ..parsing import lookup
from ..record import Gate, Method, Verdict
from ..settings import DEFAULT_FLOOR, DEFAULT_TOLERANCE
from ..verdicts import fails, judge, weigh
from .rounds import Rounds
from .trial import Arm, Trial

Kind = Literal["speedup", "regression"]


@dataclass(frozen=True)
class Question:
    """Is `arm` at least `threshold` times as fast as `reference`?"""

    kind: Kind
    bar: Literal["floor", "tolerance"]
    arm: Arm
    reference: Arm
    threshold: float
    moot: str = ""  # why there is nothing to decide
    unable: bool = False  # ... because the build cannot apply this cell in parallel


def _cell_id(trial: Trial) -> str:
    return trial.cell(Arm(trial.baseline, trial.workers)).id


def _floor(trial: Trial) -> float:
    configured = lookup(trial.settings.min_speedup, _cell_id(trial))
    return DEFAULT_FLOOR if configured is None else configured


def speedup_questions(trial: Trial, at_least: float | None) -> list[Question]:
    """One build is held to its floor. Of several, later ones are, where the user set a floor."""
    comparing = len(trial.builds) > 1
    chosen = at_least is not None or lookup(trial.settings.min_speedup, _cell_id(trial)) is not None
    threshold = _floor(trial) if at_least is None else at_least
    questions = []
    for label in list(trial.builds)[1 if comparing else 0 :]:
        moot, unable = "", False
        if trial.workers <= trial.reference_workers:
            moot = "timed only: there is no second build, and no cell with fewer workers"
        if comparing and (moot or not chosen):
            moot = "in a comparison, floors apply only to parallel cells that you set one for"
        if not moot and (obstacle := trial.obstacle(label)):
            moot, unable = obstacle, True
        arms = Arm(label, trial.workers), Arm(label, trial.reference_workers)
        questions.append(Question("speedup", "floor", *arms, threshold, moot, unable))
    return questions


def regression_questions(trial: Trial, tolerance: float | None) -> list[Question]:
    if tolerance is None:
        tolerance = lookup(trial.settings.tolerance, _cell_id(trial))
    threshold = round(1 - (DEFAULT_TOLERANCE if tolerance is None else tolerance), 12)
    baseline = Arm(trial.baseline, trial.workers)
    if len(trial.builds) == 1:
        moot = "there is no second build to compare"
        return [Question("regression", "tolerance", baseline, baseline, threshold, moot)]
    questions = []
    for label in list(trial.builds)[1:]:
        arm, serial = Arm(label, trial.workers), Arm(trial.baseline, 0)
        if not trial.workers or not trial.obstacle(trial.baseline):
            questions.append(Question("regression", "tolerance", arm, baseline, threshold))
        else:
            moot = trial.obstacle(label) or ""
            floor = _floor(trial)
            questions.append(Question("regression", "floor", arm, serial, floor, moot, bool(moot)))
    return questions


def answer(rounds: Rounds, questions: Sequence[Question]) -> list[Gate]:
    """Measure until every question is decided, and add the gates to the test's findings."""
    trial, settings = rounds.trial, rounds.trial.settings
    open_ = [question for question in questions if not question.moot]
    out_of_time = False
    while wanted := [(q, method) for q in open_ if (method := _next_method(rounds, q))]:
        urgent = any(_is_urgent(_evidence(rounds, question)) for question, _ in wanted)
        if out_of_time := not trial.context.budget.allows(urgent):
            break
        method = wanted[0][1]
        rounds.draw([a for q, m in wanted if m == method for a in (q.arm, q.reference)], method)
    gates = [_conclude(rounds, question, out_of_time) for question in questions]
    trial.context.record.gates += gates
    if settings.explain or settings.perf:
        rounds.explain(Arm(label, trial.workers) for label in trial.builds)
    for question, gate in zip(questions, gates, strict=True):
        if gate.ratios and gate.verdict == "fail":
            compared = [question.reference] if question.kind == "regression" else []
            rounds.explain([*compared, question.arm])
    return [gate for gate in gates if fails(gate, settings.strict)]


def _sliced(trial: Trial, question: Question) -> bool:
    """Slices are biased, so they are used only for like against like."""
    return trial.can_slice and question.bar == "tolerance"


def _evidence(rounds: Rounds, question: Question, verdict: Verdict = "inconclusive") -> Gate:
    trial, arms = rounds.trial, (question.arm, question.reference)
    sliced = _sliced(trial, question)
    return Gate(
        **asdict(trial.cell(question.arm)),
        kind=question.kind,
        bar=question.bar,
        threshold=question.threshold,
        against_build=question.reference.build,
        against_workers=question.reference.workers,
        whole=[] if question.moot else rounds.ratios(*arms, "whole"),
        sliced=rounds.ratios(*arms, "sliced") if sliced and not question.moot else [],
        # Slices and whole drains can each fail a gate, so they share its budget.
        fail_budget=RUN_FAIL_BUDGET / trial.context.gates_in_run / (2 if sliced else 1),
        max_rounds=trial.settings.rounds or trial.settings.max_rounds,
        verdict=verdict,
        reason=question.moot,
        unable=question.unable,
        ratios=[],
        ratio=None,
        low=None,
        high=None,
    )


def _next_method(rounds: Rounds, question: Question) -> Method | None:
    gate, fixed = _evidence(rounds, question), rounds.trial.settings.rounds
    if not question.threshold:
        return "whole" if len(gate.whole) < (fixed or GROSS_ROUNDS) else None
    verdict, method = weigh(gate, _sliced(rounds.trial, question))
    if fixed:
        missing = len(gate.sliced if method == "sliced" else gate.whole) < fixed
        return method if missing else None
    return None if verdict else method


def _is_urgent(gate: Gate) -> bool:
    """Just begun, or all on one side so far: a few more rounds are likely to decide it."""
    rounds = gate.sliced or gate.whole
    agree = any(all(side(r, gate.threshold) for r in rounds) for side in (above, below))
    return agree or len(rounds) < GROSS_ROUNDS


def _conclude(rounds: Rounds, question: Question, out_of_time: bool) -> Gate:
    trial, settings = rounds.trial, rounds.trial.settings
    if question.moot:
        if len(trial.builds) == 1 and question.kind == "speedup":  # its rate is still shown
            count = 1 if question.unable else 5 if settings.profile.full else GROSS_ROUNDS
            shown = question.reference if question.unable else question.arm
            rounds.draw_until([shown], settings.rounds or count)
        samples = rounds.samples(question.arm) if len(trial.builds) == 1 else []
        cut = sum(sample.cut for sample in samples)
        if trial.family == "tablesync" and 2 * cut > len(samples):
            reason = f"the sync did not finish in {cut} of {len(samples)} rounds (--pa-sync-time)"
            return replace(_evidence(rounds, question, "fail"), reason=reason)
        required = question.unable and settings.require_parallel
        return _evidence(rounds, question, "fail" if required else "skipped")
    gate = judge(_evidence(rounds, question), settings.require_parallel)
    arms = [arm for arm in (question.arm, question.reference) if arm.build == question.arm.build]
    if gate.verdict == "pass":
        for arm in arms:
            rounds.check(arm)
    gate = judge(
        replace(gate, checked=all(map(rounds.is_checked, arms))), settings.require_parallel
    )
    if out_of_time and gate.verdict == "inconclusive":
        gate.reason = "; ".join(filter(None, ["the time budget ran out", gate.reason]))
    return gate
