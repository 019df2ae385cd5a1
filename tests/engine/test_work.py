"""Which work a comparison does, in which order, and what it leaves out."""

import pytest

from pytest_parallel_apply.record import Cause
from pytest_parallel_apply.workloads import catalog
from pytest_parallel_apply.workloads.composed import covering

MIX = "update+toast+row_filter"


def on_the_candidate(effect, part):
    return lambda step: [effect] if step.build and part in step.workload else []


def done(result, how, build=1):
    return {s.workload for s in result.world.steps if (s.how, s.build) == (how, build)}


def rounds(result, workload):
    return sum(s.workload == workload and s.how == "timed" and s.build for s in result.world.steps)


def test_equal_counts_leave_one_workload_to_time_and_a_look_at_the_main_ones(compare):
    result = compare(status=0)
    assert {gate.workload for gate in result.record.gates if gate.family != "survey"} == {"hot10"}
    assert [rounds(result, name) for name in ("indep", "busy1000", "truncate10")] == [1, 1, 0]
    assert "A quick look at 3 more tests, of one or two runs" in result.mail


@pytest.mark.parametrize("workload", ["indep", "busy1000"])
def test_a_look_that_shows_a_change_goes_on_until_the_gate_fails(compare, workload):
    result = compare(on_the_candidate("slow", workload), status=1)
    assert [gate.workload for gate in result.record.gates if gate.verdict == "fail"] == [workload]
    assert rounds(result, workload) <= 4


@pytest.mark.parametrize(
    "option", ["--pa-tolerance=truncate*=5%", "--pa-workloads=truncate", "--pa-survey=off"]
)
def test_what_the_user_names_is_timed(compare, option):
    record = compare(lambda step: [], option, changed="never_run", status=0).record
    assert "truncate10" in {gate.workload for gate in record.gates if gate.family == "drain"}


def test_a_leak_stops_the_run_before_the_slow_streams(compare, monkeypatch):
    workloads = list(map(catalog.parse, ["insert+crowded", MIX]))
    monkeypatch.setattr(covering, "default_set", lambda _: workloads)
    assert "insert+crowded" not in done(compare(on_the_candidate("leak", MIX), "-x"), "native")
    result = compare(on_the_candidate("leak", "crowded"), "-x", status=1)
    assert "insert+crowded" in done(result, "native")


def test_what_runs_no_changed_code_is_not_counted_and_that_is_said(compare):
    result = compare(changed="never_run", status=0)
    assert not done(result, "apply") | done(result, "decode") | done(result, "sync")
    assert done(result, "native") == done(result, "native", build=0)
    assert done(result, "timed") == {"hot10", "update+tables2", "update+tables4"}
    assert sum(test.cause == Cause.UNTOUCHED for test in result.record.tests) == 3
    assert "ran none of the code that differs between old and new" in " ".join(result.mail.split())


def test_a_patch_to_apply_spares_the_walsender_but_not_the_other_way_round(compare):
    result = compare(changed="in_apply", status=0)
    assert (MIX in done(result, "apply"), done(result, "decode")) == (True, set())
    result = compare(changed="in_decode", status=0)
    assert MIX in done(result, "apply") & done(result, "decode")


def test_code_that_only_a_table_sync_runs_has_that_timed_at_length(compare):
    record = compare(changed="in_sync", status=0).record
    assert [gate.verdict for gate in record.gates if gate.family == "tablesync"] == ["pass"]


def test_the_baseline_is_counted_once_and_its_kept_counts_fail_nothing(compare):
    assert MIX in done(compare(lambda step: [], "--pa-cache=on", status=0), "apply", build=0)
    again = compare(lambda step: [], "--pa-cache=on", status=0)
    assert not done(again, "apply", build=0)
    assert "The counts of old in 7 workloads are from an earlier run" in again.mail
    # Now both builds do more work than the kept counts say, as if the key had missed something.
    both = compare(lambda step: ["work"] if step.workload == MIX else [], "--pa-cache=on", status=0)
    assert done(both, "apply", build=0) == {MIX}


def test_a_rise_is_found_against_kept_counts(compare):
    compare(lambda step: [], "--pa-cache=on", status=0)
    result = compare(on_the_candidate("work", MIX), "--pa-cache=on", status=1)
    assert "indep" not in done(result, "apply", build=0)


def test_x_stops_at_the_first_confirmed_finding_with_whole_reports(compare):
    result = compare(on_the_candidate("leak", "toast"), "-x", status=1)
    assert {step.how for step in result.world.steps} == {"native"}
    assert result.mail.startswith("new's walsender leaks 64.0 bytes a transaction")
    result.stdout.fnmatch_lines(["*F test_survey*toast* new's walsender leaks 64.0 bytes*"])


def test_shrinking_comes_after_the_verdict_and_good_news_is_not_shrunk(compare):
    result = compare(on_the_candidate("leak", "toast"), status=1)
    order = [step.workload for step in result.world.steps]
    assert order.index("fk") < order.index("insert+toast")
    (finding,) = result.record.findings
    assert (finding.workload, finding.key) == ("insert+toast", "leak:decode_leak:cache")
    mended = compare(lambda step: ["leak"] if "toast" in step.workload and not step.build else [])
    assert [each.workload for each in mended.record.findings] == [MIX]


def test_a_patch_to_parallel_apply_is_timed_before_the_survey(compare):
    result = compare(on_the_candidate("slow", "hot10"), "-x", changed="pa_wait", status=1)
    assert {step.how for step in result.world.steps} == {"timed"}


def test_without_time_nothing_is_green(compare):
    record = compare(lambda step: [], "--pa-time-budget=1ms", status=5).record
    assert "passed" not in {test.outcome for test in record.tests}


@pytest.mark.parametrize(
    "naming", [f"--pa-tolerance={MIX}*=1%", f"pa/test_survey.py::test_survey[{MIX}]"]
)
def test_what_the_user_names_is_counted_though_it_runs_no_changed_code(compare, naming):
    result = compare(lambda step: [], naming, changed="never_run", status=0)
    assert MIX in done(result, "apply") & done(result, "decode")
