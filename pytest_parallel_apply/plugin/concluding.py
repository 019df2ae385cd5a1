"""How a test ends that has raised nothing itself."""

import pytest
from msgspec.structs import replace

from ..engine.context import Context
from ..errors import InvalidDrain
from ..judging import answers, differences, failures, findings, known
from ..record import Effect, Record, Side, unique
from ..report import reasons, sentences, wording
from ..report.reasons import NOT_ENGAGED


def conclude(context: Context, by_hand: bool) -> list[str]:
    """Fail the test for a finding, or skip it. Returns what keeps it undecided.

    `by_hand`: it drives its own pair, so it may pass without a sample.
    """
    settings = context.pool.settings
    record = context.observed()
    record.measure_only, record.require_parallel = (
        settings.measure_only,
        settings.require_parallel,
    )
    is_accepted = known.entry_for(f"idle_workers:{context.test}", record.known)
    if (idle := answers.failed_arms(record)) and not is_accepted:
        error = InvalidDrain(
            f"{', '.join(f'{s.title} on {s.build}' for s in idle)}: {NOT_ENGAGED} "
            "(--pa-require-parallel)"
        )
        error.fault = "candidate"
        raise error
    undecided = _check_findings(context, record)
    if context.spared and not undecided:
        pytest.skip(reasons.SPARED[context.spared])
    found: list[tuple[str, str]] = [
        (gate.verdict, wording.statement(gate, record)) for gate in record.gates
    ]
    found += [
        # One that failed and raised nothing is not the candidate's alone.
        (
            run.verdict.replace("fail", "skipped"),
            f"{run.scenario} on {run.build}: {reasons.of_oracle(run)}",
        )
        for run in record.oracles
    ]
    undecided += [text for verdict, text in found if verdict == "inconclusive"]
    broken = failures.findings(record)
    if accepted := [each.accepted for each in broken if each.accepted]:
        pytest.skip(f"a known failure: {accepted[0]}")
    shared = [each for each in broken if each.side == Side.SHARED]
    if shared and not any(each.effect == Effect.UNDECIDED for each in shared):
        pytest.skip(sentences.of_a_finding(shared[0], record))
    if undecided:
        return undecided
    measured = record.samples or record.attributions or by_hand
    if not found and not measured:
        why = "nothing was measured: a result measures only when it is asserted on"
        pytest.skip(context.unmeasured or why)
    if found and all(verdict == "skipped" for verdict, _ in found):
        pytest.skip("; ".join(unique(text for _, text in found)))
    return []


def _check_findings(context: Context, record: Record) -> list[str]:
    """Raise for a leak, a log message or a peak. Returns what keeps the test undecided."""
    own = {each.build for each in record.samples} | {run.build for run in record.oracles}
    absent = {record.reference(build) or build for build in own} - own
    elsewhere = [sample for sample in context.earlier.samples if sample.build in absent]
    if absent - {each.build for each in (*elsewhere, *record.failures)}:
        return []  # another worker has its reference, so only the whole record can tell
    record = replace(record, samples=[*elsewhere, *record.samples])
    told: dict[Effect, list[str]] = {effect: [] for effect in Effect}
    for each in findings.find(record):
        # A test of the user's has had its failures raised, and may have caught them.
        unraised = each.failure and (context.built_in or not each.fails)
        if each.test == context.test and (differences.is_fault(each) or unraised):
            told[each.effect].append(sentences.of_a_finding(each, record))
    if told[Effect.FAILS]:
        raise context.check_failed(told[Effect.FAILS])
    return told[Effect.UNDECIDED]
