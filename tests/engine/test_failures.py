"""A comparison judges the difference, also where builds fail."""

import pytest

from pytest_parallel_apply.cli import main
from pytest_parallel_apply.engine.engine import Engine

MIX = "update+toast+row_filter"
EVENT = "enable_when_new"
HANG = "hang on a worker"


def where(effect, builds=(1,), workload=MIX, when=lambda step: True):
    return lambda s: [effect] if s.build in builds and s.workload == workload and when(s) else []


def only_once(effects):
    seen = []

    def once(step):
        if not seen and (shown := effects(step)):
            seen.append(step)
            return shown
        return []

    return once


def found(result):
    return [(each.kind, each.side, each.effect) for each in result.record.findings]


def test_equal_builds_pass(compare):
    assert not compare(status=0).record.findings


@pytest.mark.parametrize("workload", [MIX, "life_cycle", "hot10", "fk"])
@pytest.mark.parametrize("failure", ["error", "crash", "wrong rows"])
def test_what_both_builds_have_is_told_and_fails_nothing(compare, failure, workload):
    """Without hot10, no speed has been shown at all."""
    result = compare(where(failure, (0, 1), workload), status=5 if workload == "hot10" else 0)
    assert set(found(result)) == {("failure", "shared", "none")}
    assert "Both old and new " in result.mail
    assert "at fault" not in result.mail


def test_it_leaves_a_workload_that_was_named_undecided(compare):
    result = compare(where("crash", (0, 1)), f"--pa-workloads={MIX},indep", status=5)
    assert f"Both old and new crash in {MIX}" in result.mail


@pytest.mark.parametrize("workload", [MIX, "life_cycle", "hot10", "fk"])
@pytest.mark.parametrize("build", [0, 1])
def test_a_failure_that_does_not_recur_blames_nobody(compare, build, workload):
    result = compare(only_once(where("race", [build], workload)), status=0)
    assert found(result) == [("failure", "once", "none")]
    assert f"{result.world.labels[build]} failed once in " in result.mail


@pytest.mark.parametrize("failure", ["crash", "wrong rows"])
def test_a_crash_or_wrong_rows_are_never_green(compare, failure):
    compare(only_once(where(failure)), status=5)


@pytest.mark.parametrize("workload", [MIX, "hot10", "fk"])
def test_a_failure_that_recurs_only_in_the_candidate_fails(compare, workload):
    result = compare(where("error", workload=workload), status=1)
    assert set(found(result)) == {("failure", "worse", "fails")}
    assert main(["judge", "--bisect", "out"]) == 1


def test_one_that_recurs_only_in_the_baseline_is_mended(compare):
    assert compare(where("error", [0]), status=5).mail.startswith("new mends a failure of old")


def test_a_crash_that_hides_behind_an_error_of_the_baseline_fails(compare):
    compare(
        lambda step: ["crash" if step.build else "error"] if step.workload == MIX else [], status=1
    )


def test_a_crash_only_under_callgrind_fails(compare):
    result = compare(where("crash", when=lambda step: step.how == "apply"), status=1)
    assert not result.record.uncounted


def test_a_crash_that_needs_company_fails_and_says_so(compare):
    result = compare(where("crash", when=lambda step: not step.alone), status=1)
    assert "only beside other workloads" in result.mail


def test_a_crash_is_shrunk(compare):
    result = compare(lambda step: ["crash"] if step.build and "toast" in step.workload else [])
    assert result.mail.startswith("new crashes in insert+toast, and old does not")


def test_a_warning_that_needs_company_fails_and_says_so(compare):
    result = compare(where("warning", when=lambda step: not step.alone), status=1)
    assert "(300 times), which old does not. It does so only beside other workloads" in result.mail


def test_a_warning_that_never_comes_again_is_told_as_that(compare):
    assert found(compare(only_once(where("warning")), status=0)) == [("message", "once", "none")]


def test_what_is_confirmed_stays_when_valgrind_fails_later(compare):
    def effects(step):
        if step.how == "apply" and step.workload not in {MIX, "hot10", "indep"} and step.alone:
            return ["valgrind"]
        return ["work"] if step.build and "toast" in step.workload else []

    result = compare(effects, "--pa-survey=only", status=1)
    assert any(each.kind == "instrument" for each in result.record.failures)
    assert "50.0% more CPU instructions" in result.mail


def test_what_valgrind_cannot_count_is_timed(compare):
    result = compare(lambda step: ["valgrind"] if step.how == "decode" else [], status=0)
    assert "Valgrind cannot run" in result.record.uncounted
    assert {MIX, "truncate10"} < {g.workload for g in result.record.gates if g.family == "drain"}


@pytest.mark.parametrize("workload", [MIX, "hot10", "fk"])
def test_a_killed_process_is_tried_again_and_then_is_the_machines_fault(compare, workload):
    compare(only_once(where("killed", workload=workload)), status=0)
    result = compare(where("killed", workload=workload), status=1)
    assert "the machine is at fault" in result.mail
    assert main(["judge", "--bisect", "out"]) == 125


def in_turn(workload, how=None, **by_label):
    """Each build shows those effects in its tries of the workload, and the last from then on."""
    left = [list(by_label.get(label, [""])) for label in ("old", "new")]

    def effects(step):
        if step.workload != workload or how not in (None, step.how):
            return []
        own = left[step.build]
        return [own.pop(0) if own[1:] else own[0]]

    return effects


def test_an_accident_on_each_build_does_not_hide_a_slowdown(compare):
    result = compare(in_turn("indep", "timed", old=["race", ""], new=["race", "slow"]), status=1)
    assert "failed once in indep, but passed a second try" in result.mail


def test_a_crash_of_the_candidate_is_not_lost_behind_a_shared_failure(compare):
    result = compare(in_turn(MIX, old=["wrong rows"], new=["crash", "wrong rows"]), status=5)
    assert "signal 11" in result.mail


def test_two_unlike_accidents_in_two_passes_blame_nobody(compare):
    passes = [in_turn(MIX, how, new=[e, ""]) for how, e in (("native", "race"), ("apply", "error"))]
    compare(lambda step: [each for effects in passes for each in effects(step)], status=0)


def test_a_rise_that_valgrind_could_not_confirm_is_undecided(compare):
    rise, lost = where("work", when=lambda s: s.how == "apply"), where("valgrind", (0, 1))
    compare(lambda step: (lost if step.alone and step.how == "apply" else rise)(step), status=5)


def test_a_failure_that_had_no_second_try_is_undecided(compare, monkeypatch):
    failed = []

    def effects(step):
        failed.extend(shown := where("error", when=lambda s: s.how == "decode")(step))
        return shown

    monkeypatch.setattr(Engine, "has_time", lambda _: not failed)
    assert "no time was left to try" in compare(effects, "--pa-survey=only", status=5).mail


def test_a_failure_in_company_blames_a_build_only_after_the_other_had_all_its_tries(compare):
    steps = compare(where("race", when=lambda step: not step.alone), status=1).world.steps
    assert sum((s.workload, s.alone, s.build) == (MIX, False, 0) for s in steps) >= 7


@pytest.mark.parametrize("workload", [MIX, "indep", "fk"])
def test_a_baseline_that_was_lucky_with_its_servers_gets_new_ones(compare, workload):
    """As with a bug that reads stray memory, which strikes always or never under one postmaster."""
    baseline_ran_on = []

    def effects(step):
        if step.workload != workload or (workload == "indep" and step.how != "timed"):
            return []
        if not step.build and step.servers not in baseline_ran_on:
            baseline_ran_on.append(step.servers)
        return ["error"] if step.build or len(baseline_ran_on) > 3 else []

    mail = compare(effects, status=0).mail
    assert f"{workload}: " in mail
    assert "so they could not be compared there." in mail


@pytest.mark.parametrize(("other", "status"), [("hang on a table", 0), (HANG, 5)])
def test_a_hang_of_the_baseline_excuses_only_one_on_the_same_kind_of_lock(compare, other, status):
    of_the_baseline, of_the_candidate = where("hang on a table", (0,)), where(other)
    compare(lambda step: of_the_baseline(step) + of_the_candidate(step), status=status)


@pytest.mark.parametrize("unlucky", [0, 1])
def test_a_hang_that_both_have_in_one_workload_saves_no_tries_in_the_next(compare, unlucky):
    """In the second workload, the hang strikes one build at once and the other at its fifth try."""
    always = where(HANG, (0, 1), "delete+indexes")
    turns = [[HANG], ["", "", "", "", HANG]]
    old, new = turns[::-1] if unlucky else turns
    racing = in_turn(MIX, "native", old=old, new=new)
    result = compare(lambda step: always(step) + racing(step), status=0)
    assert set(found(result)) == {("failure", "shared", "none")}


def test_the_failure_that_leaves_a_run_undecided_is_told_before_others_of_no_build(compare):
    shared = {"life_cycle": "error", "fk": "race", "delete+indexes": "crash", "truncate10": "error"}
    once = only_once(where("wrong rows"))
    result = compare(lambda s: [shared[s.workload]] if s.workload in shared else once(s), status=5)
    assert f"new failed once in {MIX}" in result.mail


@pytest.mark.parametrize(("later", "status"), [(HANG, 0), ("", 1)])
def test_a_rare_race_that_the_baseline_has_elsewhere_gets_more_tries(compare, later, status):
    always = where(HANG, (0, 1), "delete+indexes")
    racing = in_turn(MIX, "native", old=[""] * 12 + [later], new=[HANG])
    compare(lambda step: always(step) + racing(step), status=status)


@pytest.mark.parametrize(("later", "status"), [(HANG, 0), ("", 1)])
@pytest.mark.parametrize(
    ("workload", "how"), [(MIX, "workers"), ("indep", "timed"), ("fk", "oracle"), (EVENT, "event")]
)
def test_two_builds_with_parallel_apply_get_more_tries(compare, workload, how, later, status):
    racing = in_turn(workload, how, old=[""] * 14 + [later], new=[HANG])
    compare(racing, status=status, parallel=True)


@pytest.mark.parametrize(("builds", "status"), [((0, 1), 0), ((1,), 1)])
def test_a_baseline_is_tried_on_a_busy_machine_before_a_race_is_blamed(compare, builds, status):
    """The baseline has luck at first, and its race strikes only while another run goes on."""
    tries = []

    def effects(step):
        if (step.workload, step.how) != (MIX, "workers") or step.build not in builds:
            return []
        tries.append(step.build)
        strikes = step.build or (tries.count(0) > 4 and step.at_once > 1)
        return [HANG] if strikes else []

    compare(effects, status=status, parallel=True)


def test_another_accident_of_the_baseline_does_not_end_its_tries(compare):
    old = ["", "", "", "", "race", "", HANG]
    compare(in_turn(MIX, "native", old=old, new=[HANG]), status=0)


@pytest.mark.parametrize(("later", "status"), [("", 0), (HANG, 5)])
def test_a_rare_hang_of_the_baseline_does_not_excuse_a_steady_one(compare, later, status):
    racing = in_turn(MIX, "workers", old=[""] * 20 + [HANG, ""], new=[HANG] * 4 + [later])
    mail = compare(racing, status=status, parallel=True).mail
    told = f"new fails in every try of {MIX} with 4 workers, and old only in some"
    assert (told in mail) == bool(later)


@pytest.mark.parametrize(
    "old", [[HANG, ""], ["", "", HANG, ""], ["", "", "", HANG, "killed", "race", ""]]
)
def test_a_steady_hang_is_not_excused_whenever_the_rare_one_comes(compare, old):
    compare(in_turn(MIX, "native", old=old, new=[HANG]), status=5)


def test_a_candidate_that_once_got_through_is_not_said_to_fail_in_every_try(compare):
    compare(in_turn(MIX, "native", old=["", "", "", HANG, ""], new=[HANG, "", HANG]), status=0)


def test_a_failure_under_a_developer_option_leaves_the_life_cycle_checked(compare):
    shared = where("error", (0, 1), "partial_serialize")
    own = where("error", workload="life_cycle")
    compare(shared, status=0)
    assert "new fails in life_cycle" in compare(lambda s: shared(s) + own(s), status=1).mail


def test_no_failure_is_lost_among_the_runs_of_one_try(compare):
    racing = in_turn(MIX, "workers", old=[HANG], new=["", "", "crash", HANG, ""])
    assert "signal 11" in compare(racing, status=5, parallel=True).mail


def test_a_killed_process_does_not_end_the_tries_of_the_baseline(compare):
    old = ["", "", "", "killed", "", HANG]
    compare(in_turn(MIX, "native", old=old, new=[HANG]), status=0)


def test_events_alone_give_two_builds_with_parallel_apply_more_tries(compare):
    racing = in_turn(EVENT, "event", old=[""] * 14 + [HANG], new=[HANG])
    result = compare(racing, "-k", EVENT, parallel=True)
    assert set(found(result)) == {("failure", "shared", "none")}
