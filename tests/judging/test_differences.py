"""Leaks, log messages, peaks and counts, on made-up samples."""

import pytest

from pytest_parallel_apply.judging import findings, growth, timing_needs
from pytest_parallel_apply.judging.answers import answers
from pytest_parallel_apply.judging.differences import of_record
from pytest_parallel_apply.judging.grouping import by_cause, told_once
from pytest_parallel_apply.judging.status import bisect_status, exit_status
from pytest_parallel_apply.record import (
    BuildFacts,
    Cause,
    Gate,
    Message,
    OracleRun,
    Outcome,
    Record,
    Round,
    Sample,
)
from pytest_parallel_apply.survey.facts import FACTS


def sample(build, workload="x", family="survey", workers=0, transactions=100, **keys):
    own = {k: keys.pop(k) for k in list(keys) if k in Sample.__struct_fields__}
    cell = {"build": build, "workload": workload, "workers": workers, "family": family}
    own = {"test": workload, "round": 1, "seconds": 1, "transactions": transactions} | own
    return Sample(**cell, **own, values=keys)


def record(*samples, builds="ab", **keys):
    facts = [BuildFacts(label=label, version="18") for label in builds]
    keys = {"tests": [Outcome("plain", "passed")]} | keys
    return Record(builds=facts, samples=list(samples), measurements={"survey": FACTS}, **keys)


def gate(workload="x", verdict="pass", **keys):
    cell = {"build": "b", "workload": workload, "workers": 0, "test": workload, "family": "survey"}
    figures = {"threshold": 0.9, "ratios": [], "ratio": None, "low": None, "high": None}
    return Gate(**cell | figures | {"kind": "regression"} | keys, verdict=verdict)


def logged(text="oops", level="WARNING", count=3, rare=False):
    return [Message(level=level, text=f"{text} N", example=f"{text} 7", count=count, rare=rare)]


def leaking(build, amount, **keys):
    leaks = {"decode_leak": {"cache": amount}} if amount else {}
    return sample(build, leaks=leaks, decode_leak=amount, **keys)


def sides(found):
    return [(d.kind, d.side, d.build, d.against, d.before, d.after) for d in of_record(found)]


@pytest.mark.parametrize(
    ("before", "after", "side", "status"),
    [
        (0, 16, "worse", 1),
        (16, 24, "shared", 0),
        (16, 25, "worse", 1),
        (24, 16, "shared", 0),
        (25, 16, "better", 0),
        (1000, 1020, "shared", 0),
        (1000, 1990, "worse", 1),
        (16, 0, "better", 0),
    ],
)
def test_a_leak_fails_if_it_is_new_or_has_been_added_to(before, after, side, status):
    found = record(leaking("a", before), leaking("b", after))
    assert sides(found) == [("leak", side, "b", "a", before, after)]
    assert exit_status(found) == bisect_status(found) == status


def test_a_leak_that_was_not_confirmed_neither_passes_nor_fails():
    found = record(leaking("a", 0, unconfirmed=True), leaking("b", 16, unconfirmed=True))
    assert (exit_status(found), by_cause(of_record(found))) == (5, [])
    shared = record(leaking("a", 16, unconfirmed=True), leaking("b", 16, unconfirmed=True))
    assert len(by_cause(of_record(shared))) == 1


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"leaks": {"apply_leak": {"c": 9}}, "apply_leak": 9}, 1),
        ({"messages": logged()}, 1),
        ({"messages": logged(level="LOG")}, 0),
    ],
)
def test_a_lone_build_fails_on_a_leak_or_a_warning(keys, status):
    assert exit_status(record(sample("a", **keys), builds="a")) == status


@pytest.mark.parametrize(
    ("before", "after", "told", "status"),
    [
        ([], logged(), [("worse", 0, 3)], 1),
        ([], logged(level="LOG"), [("worse", 0, 3)], 1),
        (logged(), logged(), [("shared", 3, 3)], 0),
        (logged(), [], [("better", 3, 0)], 0),
        (logged("other"), logged(), [("better", 3, 0), ("worse", 0, 3)], 1),
    ],
)
@pytest.mark.parametrize("family", ["survey", "drain"])
def test_a_message_fails_if_the_baseline_lacks_it(before, after, told, status, family):
    found = record(
        sample("a", "x", family, messages=before), sample("b", "x", family, messages=after)
    )
    assert sides(found) == [("message", side, "b", "a", *counts) for side, *counts in told]
    assert {(d.metric, d.message.count) for d in of_record(found)} == {("log_messages", 3)}
    assert exit_status(found) == status


@pytest.mark.parametrize(
    ("before", "after", "side", "status"),
    [
        (logged(count=1), logged(count=1216), "worse", 1),
        (logged(count=1216), logged(count=1), "better", 0),
        (logged(count=1), logged(count=5), "shared", 0),
        (logged(level="LOG", count=499, rare=True), logged(level="LOG", count=500), "shared", 0),
        (logged(level="LOG", count=2, rare=True), logged(level="LOG", count=500), "worse", 1),
    ],
)
def test_a_message_that_both_log_fails_if_it_is_far_more_frequent(before, after, side, status):
    found = record(sample("a", messages=before), sample("b", messages=after))
    assert sides(found) == [("message", side, "b", "a", before[0].count, after[0].count)]
    assert exit_status(found) == status


def test_a_rare_line_that_is_no_warning_is_no_finding():
    assert not sides(record(sample("a"), sample("b", messages=logged(level="LOG", rare=True))))


def test_a_message_of_the_first_pass_is_not_confirmed_unless_both_have_it():
    own = sample("b", messages=logged(), unconfirmed=True)
    assert exit_status(record(sample("a"), own)) == 5
    assert of_record(record(sample("a", messages=logged(), unconfirmed=True), own))[0].confirmed
    counted = sample("b", unconfirmed=True)
    assert exit_status(record(sample("a"), sample("b", messages=logged()), counted)) == 1


@pytest.mark.parametrize(
    ("pattern", "status"), [("^WARNING:  oops", 0), ("^oops 7", 0), ("s N$", 0), ("other", 1)]
)
def test_a_message_can_be_allowed(pattern, status):
    found = record(sample("a"), sample("b", messages=logged()), allowed_log=[pattern])
    assert exit_status(found) == status


def test_a_test_of_one_build_is_held_against_all_that_the_baseline_logged():
    theirs = sample("a", "t", messages=logged() + logged("more"))
    assert sides(record(theirs, sample("b", "u", messages=logged()))) == [
        ("message", "shared", "b", "a", 3, 3)
    ]
    assert exit_status(record(theirs, sample("a", "u"), sample("b", "u", messages=logged()))) == 1
    third = sample("c", "t", messages=logged())
    assert exit_status(record(third, sample("b", "u", messages=logged()), builds="abc")) == 1


def test_the_oracles_log_is_read():
    run = OracleRun(
        test="o", build="b", scenario="fk", workers=4, verdict="pass", messages=logged()
    )
    (found,) = of_record(record(oracles=[run]))
    cell = found
    assert (found.side, cell.test, cell.family, cell.id) == ("worse", "o", "oracle", "fk-w4")


def test_xfail_covers_a_leak_and_not_a_message():
    tests = [Outcome("plain", "passed"), Outcome("x", "skipped", expected=True)]
    assert exit_status(record(leaking("a", 0), leaking("b", 16), tests=tests)) == 0
    assert exit_status(record(sample("a"), sample("b", messages=logged()), tests=tests)) == 1


@pytest.mark.parametrize(
    ("before", "after", "status"), [(3, 53, 1), (3, 19, 0), (3, 19.5, 1), (20, 39, 0), (20, 40, 1)]
)
@pytest.mark.parametrize("metric", ["apply_memory", "decode_memory"])
def test_a_peak_fails_if_it_doubles_and_grows_by_over_16_mb(before, after, status, metric):
    both = (
        sample(b, family="drain", **{metric: v}) for b, v in zip("ab", (before, after), strict=True)
    )
    assert exit_status(record(*both)) == status


def test_a_peak_is_left_to_a_limit_on_it_and_workers_have_memory_of_their_own():
    peaks = sample("a", apply_memory=3), sample("b", apply_memory=53)
    limit = gate(kind="cost", metric="apply_memory", whole=[Round(1)])
    assert not of_record(record(*peaks, gates=[limit]))
    for other in (
        gate(metric="apply_memory", whole=[Round(1)]),
        gate(kind="cost", metric="apply_memory"),
    ):
        assert of_record(record(*peaks, gates=[other]))
    leak = gate(kind="cost", metric="decode_leak", whole=[Round(1)])
    assert of_record(record(leaking("a", 0), leaking("b", 16), gates=[leak]))
    for started, count in ((0, 0), (1, 1)):
        serial = sample("a", workers=4, workers_started=started, apply_memory=3)
        assert (
            len(
                of_record(
                    record(serial, sample("b", workers=4, workers_started=4, apply_memory=53))
                )
            )
            == count
        )
    assert (
        len(of_record(record(serial, sample("b", workers=4, workers_started=1, apply_memory=53))))
        == 1
    )


@pytest.mark.parametrize(
    ("metric", "before", "same", "changed", "symptom"),
    [
        ("apply_instructions", 100_000, 100_999, 101_000, "instructions"),
        ("decode_instructions", 1000, 1300, 1301, "instructions"),
        ("apply_syscalls", 1, 1.25, 1.3, "trade"),
        ("decode_syscalls", 100, 109, 111, "trade"),
        ("spill_bytes", 0, 163, 164, "trade"),
        ("asleep", 0, 0.15, 0.16, "sleep"),
        ("asleep", 1, 1.9, 2, "sleep"),
    ],
)
def test_counts_that_differ_are_shown_and_fail_nothing(metric, before, same, changed, symptom):
    def between(one, *others, family="survey"):
        later = (sample("b", family=family, **{metric: value}) for value in others)
        return record(sample("a", family=family, **{metric: one}), *later)

    assert not sides(between(before, same)) + sides(between(same, before))
    assert not sides(between(before, changed, same)) + sides(
        between(before, changed, family="drain")
    )
    assert sides(between(before, changed)) == [(symptom, "worse", "b", "a", before, changed)]
    assert sides(between(changed, before)) == [(symptom, "better", "b", "a", changed, before)]
    assert exit_status(between(before, changed)) == 0


def test_a_build_that_broke_is_no_reference():
    assert not of_record(record(leaking("b", 16)))


def counts(workload, ratio, functions, unconfirmed=True):
    usual = {"main": 1e5}
    return [
        sample("a", workload, apply_instructions=1e5, functions=usual, unconfirmed=unconfirmed),
        sample(
            "b",
            workload,
            apply_instructions=ratio * 1e5,
            functions=usual | functions,
            unconfirmed=unconfirmed,
        ),
    ]


def test_differences_with_one_cause_are_one_group_behind_the_confirmed_one():
    found = record(
        *counts("x", 1.2, {"f": 9, "g": 5, "main": 9e4}, unconfirmed=False),
        *counts("y", 1.5, {"g": 7, "z": 1}),
        *counts("z", 1.1, {"h": 7, "f": 1}),
        *counts("w", 0.5, {"main": 5e4, "f": 1}, unconfirmed=False),
    )
    assert [d.workload for d in of_record(found)] == ["w", "y", "x", "z"]
    better, worse = by_cause(of_record(found))
    assert [d.workload for d in worse] == ["x", "y"]
    assert (worse[0].causes, better[0].causes) == ([("f", 9), ("g", 5)], [("main", -5e4)])


def test_the_calls_behind_more_system_calls_are_named_and_a_stripped_build_names_nothing():
    calls = [sample(b, apply_syscalls=n, syscalls={"send": n}) for b, n in (("a", 1), ("b", 3))]
    assert of_record(record(*calls))[0].causes == [("send", 2)]
    bare = sample("a", apply_instructions=1e5), counts("x", 2, {"f": 1}, False)[1]
    assert of_record(record(*bare))[0].causes == []


def test_the_counts_clear_what_they_do_not_point_at():
    samples = [
        *counts("better", 0.5, {"main": 5e4}, unconfirmed=False),
        *counts("worst", 1.5, {"f": 9}, unconfirmed=False),
        *(s for n in (2, 3, 4) for s in counts(f"worse{n}", 1 + n / 10, {"f": 9})),
        *counts("edge", 1.05, {"g": 9}, unconfirmed=False),
        *counts("slight", 1.04, {"g": 9}),
        *(sample(b, "spills", spill_bytes=n) for b, n in (("a", 0), ("b", 999))),
        *(sample(b, "sleeps", asleep=n, unconfirmed=True) for b, n in (("a", 1), ("b", 9))),
        *(
            sample(b, f"less{n}", wal_bytes=v)
            for n in range(1, 5)
            for b, v in (("a", 1000), ("b", 800 - n))
        ),
        leaking("a", 0, workload="leaks"),
        leaking("b", 16, workload="leaks"),
    ]
    gates = [gate(name) for name in ("better", "edge", "slight", "spills", "leaks", "same")]
    gates += [gate(name, "inconclusive") for name in ("worst", "worse2", "broken")]
    gates.append(gate("timed", family="drain"))
    result = timing_needs.of_survey(record(*samples, gates=gates))
    assert result.pointed == [
        "spills",
        "sleeps",
        "worst",
        "worse4",
        "worse3",
        "edge",
        "better",
        "less4",
        "less3",
        "less2",
    ]
    assert result.equal == {"slight", "leaks", "same", "worse2"}
    assert timing_needs.of_survey(record(*samples, uncounted="no Valgrind")).equal == set()


def test_a_cell_is_cleared_only_by_counts_that_are_in_the_record():
    tests = [Outcome("plain", "passed"), Outcome("t", "skipped", cause=Cause.CLEARED)]
    assert exit_status(record(tests=tests, gates=[gate()])) == 0
    assert exit_status(record(tests=tests)) == 5


def test_a_comparison_that_neither_counted_nor_timed_is_undecided():
    assert exit_status(record(uncounted="no Valgrind")) == 5
    assert exit_status(record(uncounted="no Valgrind", gates=[gate()])) == 5
    assert exit_status(record(uncounted="no Valgrind", gates=[gate(family="drain")])) == 0
    assert exit_status(record(uncounted="no Valgrind", builds="a")) == 0


def not_green(found):
    return [(a.subject, a.state, a.cause) for a in answers(found) if a.state != "shown"]


def test_each_answer_has_its_subject_state_and_cause():
    for unconfirmed, effect in ((False, "fails"), (True, "undecided")):
        both = (leaking(b, size, unconfirmed=unconfirmed) for b, size in (("a", 0), ("b", 16)))
        (found,) = findings.find(record(*both))
        assert (found.key, found.effect) == ("leak:decode_leak:cache", effect)
    assert not_green(record(uncounted="why")) == [(None, "unmeasured", "unmeasurable")]
    cleared = Outcome("t", "skipped", cause=Cause.CLEARED)
    assert not_green(record(tests=[cleared], gates=[gate()])) == [
        (cleared, "unmeasured", "cleared")
    ]


def test_a_test_must_have_all_that_it_brought():
    test = Outcome("x", "passed", brought={"samples": 2})
    assert not not_green(record(sample("a"), sample("b"), tests=[test]))
    assert not_green(record(sample("a"), tests=[test])) == [
        (test, "unmeasured", "evidence_missing")
    ]


def test_a_difference_is_named_so_that_others_can_be_told_from_it():
    lone = record(leaking("a", 16, messages=logged()), builds="a")
    assert {(d.against, d.metric, d.name) for d in of_record(lone)} == {
        ("", "decode_leak", "cache"),
        ("", "log_messages", "oops N"),
    }


def test_a_function_that_is_gone_or_barely_changed_is_a_cause_and_one_that_is_the_same_is_not():
    before = sample("a", apply_instructions=2e5, functions={"gone": 5, "less": 1.5, "same": 1})
    after = sample("b", apply_instructions=1e5, functions={"less": 1, "same": 1})
    assert of_record(record(before, after))[0].causes == [("gone", -5), ("less", -0.5)]


@pytest.mark.parametrize(("there", "status"), [(25, 0), (60, 1)])
def test_a_leak_that_has_only_moved_to_another_context_is_not_new(there, status):
    moved = sample("b", leaks={"decode_leak": {"other": there}}, decode_leak=there)
    assert exit_status(record(leaking("a", 24), moved)) == status


@pytest.mark.parametrize(
    ("usual", "extra", "grows"),
    [
        pytest.param(lambda n: n, lambda n: n * n / 2500, True, id="square"),
        pytest.param(lambda n: n, lambda n: 0.3 * n + n * n / 2500, True, id="square and linear"),
        pytest.param(lambda n: 100, lambda n: n / 10, True, id="linear where none was"),
        pytest.param(lambda n: n, lambda n: 0.2 * n, False, id="linear"),
        pytest.param(lambda n: n, lambda n: 0.01 * n + n * n / 1e5, False, id="within the noise"),
        pytest.param(lambda n: 40 + n, lambda n: 0.2 * n, False, id="linear beside an overhead"),
        pytest.param(lambda n: n * n, lambda n: 0.2 * n * n, False, id="square as the rest is"),
    ],
)
def test_extra_work_grows_only_if_it_outgrows_the_usual_work(usual, extra, grows):
    def counted(size, derived):
        keys = {"test": "t", "parameters": {"rows": size}, "derived": derived}
        return [
            sample(build, f"rows{size}", apply_instructions=1e6 * work, **keys)
            for build, work in (("a", usual(size)), ("b", usual(size) + extra(size)))
        ]

    found = record(*counted(500, "shrunk"), *counted(50, "smaller"))
    sizes = [each.sizes for each in growth.of(of_record(found)[0], found)]
    assert sizes == [(50, 500)] * grows


def test_what_shows_only_where_a_shrunk_findings_features_meet_is_told_with_it():
    def both(workload, derived="", **keys):
        plain = dict.fromkeys(keys.keys() - {"messages"}, 1e6)
        return [sample("a", workload, **plain), sample("b", workload, derived=derived, **keys)]

    found = record(
        *both("update+toast+wide", messages=logged(), apply_instructions=2e6),
        *both("insert+toast", "shrunk", messages=logged()),
        *both("insert+wide", decode_instructions=2e6),
    )
    told = [[g[0].workload for g in each] for each in told_once(by_cause(of_record(found)))]
    assert told == [["insert+toast", "update+toast+wide"], ["insert+wide"]]


@pytest.mark.parametrize(
    ("transactions", "unfreed", "status"), [(600, 0, 0), (600, 1, 1), (6000, 0, 1)]
)
def test_a_small_growth_by_malloc_is_a_leak_only_if_the_counts_agree(transactions, unfreed, status):
    leaks = {"apply_leak": {"(malloc)": 200}}
    found = record(
        sample("a", transactions=transactions, apply_leak=0),
        sample("b", transactions=transactions, apply_leak=200, leaks=leaks),
        sample("a", instrument="apply", apply_unfreed=0),
        sample("b", instrument="apply", apply_unfreed=unfreed),
    )
    assert exit_status(found) == status


@pytest.mark.parametrize(("peak", "kinds"), [(52, {"leak"}), (90, {"leak", "memory"})])
def test_a_peak_that_a_leak_explains_is_told_as_that_leak(peak, kinds):
    """100 transactions that each leak half a megabyte make 50 MB."""
    found = record(leaking("a", 0, decode_memory=2), leaking("b", 2**19, decode_memory=peak))
    assert {each.kind for each in of_record(found)} == kinds
