from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_parallel_apply import Hot, Indep, Stream, Tpcb
from pytest_parallel_apply.errors import UsageError
from pytest_parallel_apply.postgres.install import is_optimised, parse_version
from pytest_parallel_apply.settings import parsing
from pytest_parallel_apply.settings.parsing import Assignment, Threshold
from pytest_parallel_apply.workloads import catalog
from pytest_parallel_apply.workloads.patterns import check_pattern


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parsing.floor, "0.9x", Threshold("*", 0.9)),
        (parsing.floor, " indepK*-w4 = 1.5 ", Threshold("indepK*-w4", 1.5)),
        (parsing.floor, "0", Threshold("*", 0)),
        (parsing.tolerance, "10%", Threshold("*", 0.1)),
        (parsing.gain, "hot10-w4=1.5x", Threshold("hot10-w4", 1.5)),
        (parsing.cost, "apply_instructions=1%", Threshold("*", 0.01, "apply_instructions")),
        (parsing.cost, "ddl*: Spill_Bytes = 200 %", Threshold("ddl*", 2, "spill_bytes")),
        (parsing.rate, "5%", parsing.Rate(0.05, is_share=True)),
        (parsing.duration, "5m", 300),
        (parsing.cpus, "0-2,5", (0, 1, 2, 5)),
        (lambda text: parsing.integers(text, 0, 9), "2, 4,2,", (2, 4)),
        (
            parsing.assignment,
            "a:b:sub.Work_Mem='4 MB'",
            Assignment("a:b", "sub", "work_mem", "4 MB"),
        ),
        (parsing.assignment, "my.flag=a=b:c", Assignment(None, None, "my.flag", "a=b:c")),
        (catalog.parse, "HOT10", Hot(10)),
        (catalog.parse, "indepk100", Indep(k=100)),
        (catalog.parse, "streamK5000", Stream(5000)),
        (catalog.parse, "tpcb20", Tpcb(20)),
        (parse_version, "postgres (PostgreSQL) 20devel", ("20devel", 20)),
        (parse_version, "postgres (PostgreSQL) 19beta2", ("19beta2", 19)),
        (parse_version, "postgres (PostgreSQL) 18rc1\n", ("18rc1", 18)),
        (parse_version, "postgres (PostgreSQL) 16.4 (Ubuntu 16.4-1)", ("16.4 (Ubuntu 16.4-1)", 16)),
    ],
)
def test_what_users_type(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parsing.floor, "nan", "not a number"),
        (parsing.floor, "-1", "not a number"),
        (parsing.floor, "0,9", "not a number"),
        (parsing.tolerance, "10", "did you mean 10%"),
        (parsing.gain, "20%", "for 20% faster, write 1.2"),
        (parsing.cost, "5%", "METRIC=X"),
        (parsing.cost, "apply_cpu=5", "did you mean 5%"),
        (parsing.whole_seconds, "1500ms", "whole number of seconds"),
        (parsing.assignment, "work_mem", "NAME=VALUE"),
        (parsing.assignment, "a=1\nfsync=on", "control character"),
        (catalog.parse, "hot0", "H must be .* did you mean hot1"),
        (catalog.parse, "indepK2000000", "K must be .* 1,000,000"),
        (catalog.parse, "indpK100", "did you mean indepK100"),
    ],
)
def test_what_is_refused(parse, text, message):
    with pytest.raises(UsageError, match=message):
        parse(text)


@given(st.text() | st.from_regex(r"[0-9e.%x=:, -]{0,12}", fullmatch=True))
def test_any_text_is_read_within_range_or_refused(text):
    with suppress(UsageError):
        assert 0 <= parsing.tolerance(text).value < 1
    with suppress(UsageError):
        assert 0 <= parsing.floor(text).value < float("inf")
    with suppress(UsageError):
        assert all(1 <= n <= 9 for n in parsing.integers(text, 1, 9))
    with suppress(UsageError):
        assert "\n" not in parsing.assignment(text).value


@given(st.sampled_from([Hot, Indep, Stream, Tpcb]), st.integers(1, 10_000))
def test_a_name_gives_its_workload_back(kind, size):
    assert catalog.parse(str(kind(size)).upper()) == kind(size)


@pytest.mark.parametrize("gap", [", ", ",", " ", "; ", "\t"])
@pytest.mark.parametrize("first", ["streamK2000=5", "streamK2000 = 5x", "5"])
def test_thresholds_may_share_a_line(first, gap):
    found = parsing.thresholds(parsing.floor, f"{first}{gap}tpcb=0,")
    assert found == [Threshold("*" if first == "5" else "streamK2000", 5), Threshold("tpcb", 0)]


@pytest.mark.parametrize("pattern", ["hot10_w4", "orders_w4", "hot10w4", "hot10 w4", "hot10-w04"])
def test_a_pattern_that_is_no_cell_id_is_refused_even_beside_unknown_workloads(pattern):
    with pytest.raises(UsageError, match="no cell could match"):
        check_pattern(Threshold(pattern, 1), [], others_exist=True)


def test_the_last_matching_threshold_wins():
    floors = [parsing.floor(text) for text in ("0.5", "indepk*-w4=0.7", "indepK100=0")]
    found = [parsing.lookup(floors, cell) for cell in ("hot1-w4", "indepK1-w4", "indepK100-w4")]
    assert found == [0.5, 0.7, 0]


@pytest.mark.parametrize(
    "pattern", ["hot777-w40", "indepK*-w4", "*-w16", "hot1?-w*", "busy10-t5-w2"]
)
def test_patterns_for_cells_left_out_are_fine(pattern):
    assert check_pattern(Threshold(pattern, 1), [], others_exist=False)


def test_a_pattern_may_be_for_a_users_workload_but_not_a_slip():
    assert not check_pattern(Threshold("orders-w4", 1), [], others_exist=True)
    with pytest.raises(UsageError, match="did you mean indepK100-w4"):
        check_pattern(Threshold("indpK100-w4", 1), [], others_exist=True)


@pytest.mark.parametrize(
    ("configure", "cflags", "optimised"),
    [("x", "-g -O2", True), ("x", "-O2 -O0", False), ("x", "-Wall", False), ("", "-Wall", None)],
)
def test_optimisation(configure, cflags, optimised):
    assert is_optimised(configure, cflags) is optimised
