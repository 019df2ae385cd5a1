"""Drawing rounds until comparisons are decided. It returns gates, and raises for none of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from msgspec.structs import replace as amended

from ..judging import giving_up, known
from ..judging.comparisons import Comparison
from ..judging.evidence import COUNT_ROUNDS, SPARE_ROUNDS, weigh
from ..judging.policy import judge_gate, mostly_fell_short
from ..judging.question import taken_apart
from ..judging.signtest import GROSS_ROUNDS, RUN_FAIL_BUDGET, above, below
from ..judging.slices import MAX_IDLE_SHARE
from ..record import Arm, Cause, Gate, Method, Round, Standing
from ..replication.demands import MOST_RUNNING
from ..settings.model import USUAL_ROUNDS
from . import attempts
from .rounds import Rounds

_METHODS: tuple[Method, ...] = ("whole", "sliced")
_DECISIVE_FACTOR = 1.5
_LOOKS = 2


@dataclass(frozen=True)
class _Open:
    """A comparison while its rounds are drawn."""

    rounds: Rounds
    comparison: Comparison
    fail_budget: float

    @property
    def sliced(self) -> bool:
        """Slices are biased, so they are used only for like against like."""
        return self.rounds.trial.can_slice and self.comparison.like_for_like

    @property
    def broken(self) -> list[str]:
        arms = (self.comparison.arm, self.comparison.reference)
        return [arm.build for arm in arms if arm.build in self.rounds.broken]

    def _paired(self, method: Method) -> list[Round | None]:
        c = self.comparison
        if c.obstacle or (method == "sliced" and not self.sliced):
            return []
        return self.rounds.paired(c.arm, c.reference, c.metric, method, c.needs_workers)

    def gate(self) -> Gate:
        """With its evidence so far, and no verdict."""
        c, trial = self.comparison, self.rounds.trial
        chosen_rounds = trial.settings.rounds or trial.settings.max_rounds
        shortfalls = (sample.shortfall for sample in self.rounds.of(c.arm, None))
        gate = amended(
            known.held_to(trial.settings.known, c.gate(trial.cell(c.arm))),
            whole=list(filter(None, self._paired("whole"))),
            sliced=list(filter(None, self._paired("sliced"))),
            fail_budget=self.fail_budget,
            max_rounds=chosen_rounds or USUAL_ROUNDS,
            spare_rounds=0 if chosen_rounds else SPARE_ROUNDS,
            shortfall=next(filter(None, shortfalls), ""),
        )
        if c.needs_workers and c.like_for_like and trial.facts.parallel_apply:
            unlike = self.rounds.gave_up(c.arm, c.reference)
            gate.gave_up, gate.reference_gave_up = unlike[c.arm], unlike[c.reference]
        if c.kind == "speedup":
            gate.ceiling = trial.ceiling(self.rounds.of(c.reference))
        if c.kind == "regression" and self.rounds.context.need.may_stop_early:
            gate.decisive = _DECISIVE_FACTOR
        if gate.feels_waiting and not gate.agreement:
            gate.least_rounds = self.rounds.context.error_budget.least_rounds
            # Slices and whole drains can each fail a gate, so they share its budget.
            gate.fail_budget /= 2 if self.sliced else 1
        return gate

    @property
    def unmeasurable(self) -> bool:
        """Said once most rounds, and at least three, did not count."""
        drawn = [round_ for method in _METHODS for round_ in self._paired(method)]
        lost = drawn.count(None)
        return lost >= GROSS_ROUNDS and 2 * lost > len(drawn)

    def next_method(self) -> Method | None:
        if self.comparison.obstacle or self.broken or self.unmeasurable:
            return None
        question, evidence = taken_apart(self.gate())
        fixed = self.rounds.trial.settings.rounds
        if not question.threshold:
            return "whole" if len(evidence.whole) < (fixed or GROSS_ROUNDS) else None
        verdict, method = weigh(question, evidence, self.sliced)
        if giving_up.is_more_often(question, evidence):
            return None
        if verdict != "fail" and giving_up.needs_another_round(question, evidence):
            return method
        if giving_up.hides_the_speed(question, evidence):
            return None
        return method if not verdict or len(evidence.of(method)) < (fixed or 0) else None

    def is_urgent(self) -> bool:
        """Just begun, or all on one side so far: a few more rounds are likely to decide it."""
        gate = self.gate()
        rounds = gate.sliced or gate.whole
        agree = any(all(side(r, gate.threshold) for r in rounds) for side in (above, below))
        return agree or len(rounds) < GROSS_ROUNDS


def decide(rounds: Rounds, comparisons: Sequence[Comparison], fail_budget: float) -> list[Gate]:
    """Measure until every comparison is decided. Builds that broke are in `rounds.broken`."""
    trial, settings = rounds.trial, rounds.trial.settings
    every = [_Open(rounds, _if_supported(rounds, c), fail_budget) for c in comparisons]
    # A cut sample has no costs, and may show no more of a gain than the factor at which it was cut.
    asked = [c for c in comparisons if not c.obstacle]
    if any(c.kind == "cost" or (c.kind == "gain" and c.threshold > settings.cut) for c in asked):
        trial.keep_whole()
    while wanted := [(each, method) for each in every if (method := each.next_method())]:
        if not rounds.context.time_budget.allows(any(each.is_urgent() for each, _ in wanted)):
            break
        method = wanted[0][1]
        rounds.draw(_arms([each.comparison for each, m in wanted if m == method]), method)
    gates = [judge_gate(_evidence(each), settings.require_parallel) for each in every]
    rounds.gates += gates
    for gate in gates:
        if gate.ratios and gate.verdict == "fail" and gate.feels_waiting:
            compared = [gate.reference] if gate.kind != "speedup" else []
            rounds.explain([*compared, gate.arm], urgent=True)
    if settings.explain or settings.perf:
        rounds.explain((rounds.cell.arm._replace(build=b) for b in trial.builds), urgent=False)
    return gates


def _if_supported(rounds: Rounds, comparison: Comparison) -> Comparison:
    builds = (comparison.arm.build, comparison.reference.build)
    if detail := next(filter(None, map(rounds.trial.unsupported, builds)), None):
        return replace(comparison, obstacle=Cause.UNSUPPORTED, detail=detail, unable=False)
    return comparison


def _arms(comparisons: list[Comparison]) -> list[Arm]:
    """Those of the first comparisons, so that only a few builds' servers need run."""
    arms: list[Arm] = []
    for comparison in comparisons:
        more = [*arms, comparison.arm, comparison.reference]
        if len({arm.build for arm in more}) <= MOST_RUNNING:
            arms = more
    return arms


def _evidence(each: _Open) -> Gate:
    """The gate with all that will be known of it."""
    rounds, gate = each.rounds, each.gate()
    if each.comparison.obstacle:
        return _shown_only(each)
    own = [arm for arm in (gate.arm, gate.reference) if arm.build == gate.build]
    # A failure needs no check of the rows, unless its test may get over it, or a team accept it.
    may_turn_green = rounds.context.may_expect_failure or rounds.trial.settings.comparing
    if may_turn_green or judge_gate(gate, False).verdict != "fail":
        for arm in own:
            rounds.check(arm)
    if each.broken:
        return _after_a_break(each)
    if each.unmeasurable:
        detail = next((s.discounted for s in rounds.samples if s.discounted), "")
        obstacle = Cause.UNMEASURABLE
        return amended(gate, whole=[], sliced=[], obstacle=obstacle, detail=detail, blocked=True)
    out_of_time = None
    if each.next_method():
        out_of_time = Cause.SUSPECT_LEFT_OUT if rounds.context.need.suspected else Cause.NO_TIME
    return amended(gate, checked=all(map(rounds.is_checked, own)), obstacle=out_of_time)


def _shown_only(each: _Open) -> Gate:
    """A lone build's figure is still shown."""
    rounds, comparison, settings = each.rounds, each.comparison, each.rounds.trial.settings
    if len(rounds.trial.builds) > 1 or comparison.kind not in ("speedup", "cost"):
        return each.gate()
    count = 1 if comparison.unable else 5 if settings.profile.full else GROSS_ROUNDS
    shown = comparison.reference if comparison.unable else comparison.arm
    rounds.draw_until(
        [shown], settings.rounds or (COUNT_ROUNDS if comparison.metric.agreement else count)
    )
    gate, samples = each.gate(), rounds.of(comparison.arm)
    if not mostly_fell_short(samples):
        return gate
    short = sum(bool(sample.shortfall) for sample in samples)
    detail = f"{gate.shortfall} in {short} of {len(samples)} rounds"
    return amended(gate, obstacle=Cause.FELL_SHORT, detail=detail)


def _after_a_break(each: _Open) -> Gate:
    """The arm is still measured and shown when only its reference broke."""
    rounds, gate = each.rounds, each.gate()
    rounds.draw_until([gate.arm], rounds.trial.settings.rounds or GROSS_ROUNDS)
    # If those break too, the arm is not to blame.
    for label in dict.fromkeys([gate.against_build, rounds.baseline]):
        arm = gate.reference._replace(build=label)
        is_own = label == gate.build
        enough = attempts.FEWEST_SOUND_TRIES if is_own else attempts.sound_tries(rounds.trial.pool)
        tries = rounds.trial.settings.rounds or enough
        for count in range(len(rounds.of(arm)), tries - len(rounds.of(arm, "sliced"))):
            if not is_own and label not in rounds.broken:
                rounds.trial.pool.discard()
            rounds.draw_until([arm], count + 1)
    return attempts.blocked(gate, each.broken[0], rounds.failure_findings())


def look(rounds: Rounds, comparisons: Sequence[Comparison]) -> bool:
    """Whether a round or two show every build close to its reference, and nothing odd.

    That rules out only a gross change, which is all that equal counts leave open.
    """
    every = [_Open(rounds, _if_supported(rounds, c), RUN_FAIL_BUDGET) for c in comparisons]
    margin = rounds.trial.noise_of_a_round
    for each in every:
        if each.comparison.obstacle or not each.comparison.like_for_like:
            return False
        for _ in range(_LOOKS):
            if not each.broken and not _is_close(gate := each.gate(), margin):
                slept = any(drawn.idle_share > MAX_IDLE_SHARE for drawn in gate.sliced)
                method: Method = "sliced" if each.sliced and not slept else "whole"
                rounds.draw(_arms([each.comparison, *comparisons]), method)
        if each.broken or not _is_close(each.gate(), margin):
            return False
        rounds.check(each.comparison.arm)
    logged = (message for sample in rounds.samples for message in sample.messages)
    return not rounds.broken and not any(message.is_warning for message in logged)


def _is_close(gate: Gate, margin: float) -> bool:
    """Slices hide waiting, so one in which a build was idle shows nothing."""
    drawn = gate.whole + [each for each in gate.sliced if each.idle_share <= MAX_IDLE_SHARE]
    counting = [each.ratio for each in drawn if each.standing != Standing.GROSS_MISS]
    lowest = gate.threshold * (1 - margin)
    return bool(counting) and lowest <= geometric_mean(counting) <= 1 / max(lowest, 1e-9)
