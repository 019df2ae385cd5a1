"""Which process a report blames for a leak, and which workloads it counts."""

from msgspec.structs import replace

from pytest_parallel_apply.record import MALLOC, Finding, FindingKind, Record, Sample, Side
from pytest_parallel_apply.report.difference_sentences import sentence, with_companions

CELL = {"test": "t", "family": "survey", "build": "b", "workers": 0}


def leak(workload="insert", metric="apply_leak", name="X", **more):
    return Finding(
        **CELL, workload=workload, kind=FindingKind.LEAK, side=Side.WORSE, against="a",
        metric=metric, name=name, after=100, **more,
    )  # fmt: skip


def test_each_process_is_told_with_its_own_leaks():
    leaks = [leak(), leak(metric="decode_leak", name=MALLOC), leak(name="Y", in_workers=True)]
    assert with_companions(leaks) == (
        """ b's apply worker also leaks memory in the context "X"."""
        " b's walsender also leaks memory from malloc."
        """ b's parallel apply worker also leaks memory in the context "Y"."""
    )


def test_a_leak_is_called_reduced_only_if_shrinking_found_a_smaller_workload():
    shrunk = Sample(**CELL, workload="insert", round=0, seconds=1, transactions=1, derived="shrunk")
    others = [leak("one"), leak("two")]

    def said(samples, *also):
        return sentence(leak(derived="shrunk", also=[*others, *also]), Record(samples=samples))

    assert said([shrunk]).endswith(
        "This case was simplified from a workload that leaks. The leak shows in 2 original "
        "workloads, at 100 bytes a transaction."
    )
    unreduced = said([replace(shrunk, derived=""), shrunk], leak("insert"))
    assert unreduced.endswith("also shows in 2 more workloads, at 100 bytes a transaction.")


def test_a_leak_by_the_call_is_not_given_as_one_by_the_transaction():
    by_sql = leak("life_cycle", metric="decode_leak")
    told = sentence(leak(also=[leak("one"), by_sql]), Record())
    assert "1 more workload, at 100 bytes a transaction. A session that decodes" in told


def test_a_leak_of_apply_says_whether_there_were_workers_and_who_leaked():
    serial = leak()
    leader, workers = replace(serial, workers=4), replace(serial, workers=4, in_workers=True)
    assert "in plain inserts with serial apply;" in sentence(serial, Record())
    assert sentence(leader, Record()).startswith("b's leader apply worker leaks")
    assert sentence(workers, Record()).startswith("b's parallel apply worker leaks")
