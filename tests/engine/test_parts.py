"""The later parts of a survey, and events, in a made-up world."""

import itertools

import pytest

from pytest_parallel_apply.engine.budget import TimeBudget


def on(how, part, *symptoms, builds=(1,)):
    def effects(step):
        return (
            symptoms if step.how in how and part in step.workload and step.build in builds else ()
        )

    return effects


def failing(result):
    return [each for each in result.record.findings if each.fails]


@pytest.mark.parametrize("symptom", ["leak", "warning", "crash", "wrong rows"])
def test_a_fault_with_workers_alone_is_found_and_shrunk(compare, symptom):
    result = compare(on(["workers"], "toast", symptom), status=1, parallel=True)
    assert ("insert+toast", 4) in {(each.workload, each.workers) for each in failing(result)}
    assert "in insert+toast with 4 workers" in result.mail
    assert (result.folder / "out/attachments/insert-toast/repro.sh").exists()
    counted = [g for g in result.record.gates if g.workload == "update+toast+row_filter"]
    assert {gate.verdict for gate in counted} == {"pass"}


def test_builds_that_start_no_worker_are_not_replayed_with_any(compare):
    assert not [step for step in compare(status=0).world.steps if step.how == "workers"]


def test_a_cost_of_large_transactions_fails_only_by_timing(compare):
    result = compare(on(["large", "timed"], "toast", "square"), status=1)
    assert [each.kind for each in failing(result)] == ["speed"]
    assert "takes 3.0x the CPU time of old's in insert+toast" in result.mail
    compare(on(["large"], "toast", "square"), status=0)


def test_a_crash_in_the_long_run_alone_fails(compare):
    (found,) = failing(compare(on(["long"], "hot10", "crash"), status=1))
    assert found.failure.instrument == "long"


def test_a_stall_names_its_timer_and_is_good_news_the_other_way(compare):
    result = compare(on(["event"], "enable", "stall"), status=1)
    assert [each.key for each in failing(result)] == ["stall:event_time:enable"]
    assert (
        "ENABLE soon after DISABLE takes effect after 5.0 s on new, against 0.020 s on old; that "
        "matches wal_retrieve_retry_interval. The same shows in 1 more state." in result.mail
    )
    assert (
        "after 5.0 s on old" in compare(on(["event"], "enable", "stall", builds=[0]), status=0).mail
    )


@pytest.mark.parametrize(("builds", "status"), [([1], 1), ([0, 1], 0)])
def test_a_wait_without_an_end_fails_unless_both_builds_have_it(compare, builds, status):
    result = compare(
        on(["event"], "drop", "hang", builds=builds), "-k", "test_event", status=status
    )
    (found,) = result.record.findings
    assert (found.kind, found.side) == ("stall", "worse" if status else "shared")


@pytest.mark.parametrize(("slow_rounds", "status"), [(1, 0), (3, 0), (7, 0), (8, 1)])
def test_a_stall_must_show_in_eight_rounds_of_ten(compare, slow_rounds, status):
    slow = iter(range(slow_rounds))

    def effects(step):
        is_struck = (step.how, step.workload, step.build) == ("event", "drop_when_idle", 1)
        return ["stall"] if is_struck and next(slow, None) is not None else ()

    compare(effects, "-k", "test_event", status=status)


def test_the_events_run_alone(compare):
    steps = compare(lambda step: (), "-k", "test_event", status=0).world.steps
    assert {step.how for step in steps} == {"event"}


def test_a_race_that_both_builds_have_is_soon_cleared(compare):
    turns = itertools.count()

    def races(step):
        return ["stall"] if step.how == "event" and next(turns) % 3 == 0 else []

    result = compare(races, "-k", "test_event", status=0)
    assert max(sample.round for sample in result.record.samples) <= 4


def test_an_event_whose_process_is_killed_is_run_again(compare):
    struck = []

    def once(step):
        if step.build == 1 and step.how == "event" and not struck:
            struck.append(step.workload)
            return ["killed"]
        return []

    samples = compare(once, "-k", "test_event", status=0).record.samples
    assert {each.build for each in samples if each.workload == struck[0]} == {"old", "new"}


def on_the_baseline(result):
    return {step.workload for step in result.world.steps if step.how == "event" and not step.build}


def test_the_baseline_runs_a_further_state_only_where_the_candidate_is_not_prompt(compare):
    result = compare(lambda step: (), "-k", "test_event", status=0)
    assert on_the_baseline(result) == {"enable_when_new", "drop_when_idle"}
    assert (
        "3 operations, such as a restart or an ALTER SUBSCRIPTION, took about as long to take "
        "effect as on old."
    ) in " ".join(result.mail.split())
    result = compare(on(["event"], "enable_when_idle", "stall"), "-k", "test_event", status=1)
    assert [each.workload for each in failing(result)] == ["enable_when_idle"]
    both = on(["event"], "enable_when_idle", "stall", builds=[0, 1])
    assert not compare(both, "-k", "test_event", status=0).record.findings


@pytest.mark.parametrize("symptom", ["crash", "hang"])
def test_a_baseline_that_was_spared_a_script_can_still_share_its_failure(compare, symptom):
    result = compare(
        on(["event"], "enable_when_idle", symptom, builds=[0, 1]), "-k", "test_event", status=0
    )
    assert [each.side for each in result.record.findings] == ["shared"]


def test_a_patch_to_code_that_waits_has_its_gain_found_in_any_state(compare):
    slow = on(["event"], "enable_when_idle", "stall", builds=[0])
    result = compare(slow, "-k", "test_event", changed="WalSndWait", status=0)
    assert [(each.side, each.workload) for each in result.record.findings] == [
        ("better", "enable_when_idle")
    ]


def timed_with_more_readers(result):
    return {sample.variant for sample in result.record.samples if sample.family == "drain"} - {""}


def test_more_readers_are_timed_only_for_changes_in_the_walsender_or_unseen(compare):
    assert not timed_with_more_readers(compare(changed="in_apply", status=0))
    both = {"subscriptions=4", "subscriptions=2 standby"}
    assert timed_with_more_readers(compare(changed="never_run", status=0)) == both
    assert timed_with_more_readers(compare(changed="in_decode", status=0)) == both


def test_more_cpu_time_with_several_subscriptions_fails_only_by_timing(compare):
    def effects(step):
        return ["square"] if step.build and step.workload in shown_in else []

    shown_in = ["four_subscriptions", "update+tables4"]
    result = compare(effects, status=1)
    (found,) = failing(result)
    assert (
        "--pa-workloads=update+tables4 --pa-workers=0 --pa-subscriptions=4" in result.stdout.str()
    )
    assert (found.kind, found.variant) == ("speed", "subscriptions=4")
    shown_in = ["four_subscriptions"]
    compare(effects, status=0)


def test_a_stall_is_not_green_because_the_time_ended_before_the_baseline_ran(compare, monkeypatch):
    def effects(step):
        if step.workload == "enable_when_idle" and step.build:
            monkeypatch.setattr(TimeBudget, "left", property(lambda _: 0))
            return ["stall"]
        return []

    compare(effects, "-k", "test_event", status=5)


@pytest.mark.parametrize(("slow_readings", "told"), [(2, False), (3, True)])
def test_without_timing_more_cpu_time_is_told_only_after_three_readings(
    compare, slow_readings, told
):
    readings = []

    def effects(step):
        if not (step.build and step.workload == "four_subscriptions"):
            return []
        readings.append(step)
        return ["square"] if len(readings) <= slow_readings else []

    result = compare(effects, "--pa-survey=only", status=0)
    assert len(readings) == 3
    assert ("the CPU time of" in result.mail) == told


def test_after_a_survey_alone_the_scripts_commands_have_the_runs_settings(compare):
    def effects(step):
        return ["leak"] if step.build and step.workload == "hot10" else []

    result = compare(effects, "--pa-survey=only", "--pa-set=sub.work_mem=7MB", status=1)
    commands = result.mail.partition("sh repro.sh")[2].partition("The whole run")[0]
    assert "sub.work_mem=7MB" in commands
    assert "fsync=on" not in commands
