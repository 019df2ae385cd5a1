"""Rounds in which a build gave up on parallel apply, and rounds that decide early."""

SOURCE = """
import itertools

def test_it(pa_drain):
    rounds = {{label: itertools.cycle(each) for label, each in {gives_up}.items()}}
    now = {{}}

    def rate(arm):
        now[arm.build] = next(rounds[arm.build]) == "x"
        return {serial}[arm.build] if now[arm.build] else {parallel}[arm.build]

    def fields(arm):
        return dict(worker_share=0.01, remark="suspended") if now[arm.build] else {{}}

    assert_no_regression(pa_drain(rate, workers=4, fields=fields))
"""


def source(a, b, parallel=(100, 100), serial=(450, 450)):
    """An x is a round in which that build gives up. Serial apply is the faster here."""
    rates = {"parallel": dict(zip("ab", parallel, strict=True))}
    rates["serial"] = dict(zip("ab", serial, strict=True))
    return SOURCE.format(gives_up={"a": a, "b": b}, **rates)


def test_only_like_rounds_are_compared(play):
    (gate,) = play(source("x.", ".", parallel=(100, 120)), status=0).record.gates
    assert (gate.verdict, gate.ratio, gate.reference_gave_up > 0) == ("pass", 1.2, True)


def test_a_baseline_that_always_gives_up_fails_nobody(play):
    result = play(source("x", "."), status=5)
    assert "a suspended parallel apply in" in result.record.gates[0].reason


def test_a_slowdown_in_like_rounds_still_fails(play):
    (gate,) = play(source("x..", ".", parallel=(100, 50)), status=1).record.gates
    assert gate.ratio == 0.5


def test_where_both_gave_up_an_equal_speed_is_no_failure(play):
    """Each build suspends its workers sooner or later, and in some rounds only one has done so."""
    result = play(source(".x.xx", "xxxx.", parallel=(100, 97), serial=(100, 97)), status=5)
    assert result.record.gates[0].cause in ("idle_workers", "unlike_rounds")
    assert "is required" not in result.text


def test_a_candidate_that_alone_keeps_giving_up_fails(play):
    assert play(source(".", "x"), status=1).record.gates[0].cause == "not_engaged"
