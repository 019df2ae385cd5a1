"""What the survey reads and plans, without a server."""

from types import SimpleNamespace

import pytest

from pytest_parallel_apply.errors import InstrumentError
from pytest_parallel_apply.postgres import install, valgrind
from pytest_parallel_apply.postgres.log import Log
from pytest_parallel_apply.record import DESCRIPTORS, LOCKS, MALLOC
from pytest_parallel_apply.replication import messages
from pytest_parallel_apply.settings.model import PROFILES
from pytest_parallel_apply.survey import contexts, holdings, sizes, stream
from pytest_parallel_apply.workloads import catalog
from pytest_parallel_apply.workloads.recipe import Recipe

QUICK = PROFILES["quick"]


def test_contexts_are_summed_by_name_for_one_process():
    def line(pid, level, what, used):
        sizes = f"1024 total in 1 blocks; 9 free (0 chunks); {used} used"
        return f"t w [{pid}] LOG:  level: {level}; {what} {sizes}"

    log = [
        line(7, 1, "TopMemoryContext:", 100),
        line(7, 2, "index info:", 10) + ": pg_class_oid_index",
        line(8, 2, "index info:", 999),
        line(7, 2, "index info:", 20) + ": other",
        line(7, 2, "40 more child contexts containing", 400),
        line(7, 2, "TXN:", 64).replace("blocks; ", "blocks; 0 empty blocks; "),
        "t w [7] LOG:  Grand total: 5120 bytes in 5 blocks; 45 free (0 chunks); 594 used",
    ]
    sums = {"TopMemoryContext": 100, "index info": 430, "TXN": 64}
    assert contexts.parse("\n".join(log), 7) == sums
    with pytest.raises(InstrumentError, match="add up to 494 bytes, and not to its grand total"):
        contexts.parse("\n".join(log).replace("100 used", "100 in use"), 7)


@pytest.mark.parametrize(
    ("used", "leak"),
    [
        ([0, 1600, 3200, 4800], 16),
        ([0, 9000, 10600, 12200], 16),
        ([0, 4000, 4000, 8000], None),
        ([0, 8000, 12000, 13000], None),
        ([0, 700, 1400, 2100], None),
    ],
)
def test_only_steady_growth_is_a_leak(used, leak):
    assert holdings.leaks([{"c": size} for size in used], 100).get("c") == leak


def test_one_more_descriptor_in_every_step_is_a_leak_and_one_in_all_is_not():
    steps = [{DESCRIPTORS: 20 + n, LOCKS: 3 + min(n, 1)} for n in range(4)]
    assert holdings.leaks(steps, 100) == {DESCRIPTORS: 0.01}


@pytest.mark.parametrize(
    ("names", "shape"),
    [
        (b"main\0", (True, False)),
        (b"MemoryContextSwitchTo\0", (False, False)),
        (b"f.lto_priv.0\0", (True, True)),
    ],
)
def test_a_programs_symbols_show_how_it_was_optimised(names, shape):
    assert install.shape_of(names) == shape


def test_warnings_and_what_comes_with_each_transaction_are_read_and_ours_are_not(tmp_path):
    lines = [f'apply [1] WARNING:  relation "t{n}" was not closed at 0/1A{n}' for n in range(2)]
    lines += ["apply [1] LOG:  once", "client backend [2] WARNING:  the workload's own"]
    for text in ("each 1", "level: 1; x", "process 5 acquired AccessShareLock on relation 3600 of"):
        lines += [f"walsender [3] LOG:  {text}"] * 10
    (tmp_path / "log").write_text("".join(f"2026-01-01 00:00:00.000 UTC {x}\n" for x in lines))
    (tmp_path / "empty").touch()
    nodes = [SimpleNamespace(log=Log(tmp_path / name)) for name in ("log", "empty")]
    assert [
        (m.text, m.count, m.rare) for m in messages.read(SimpleNamespace(servers=nodes), 10)
    ] == [
        ('relation "..." was not closed at N', 2, False),
        ("each N", 10, False),
        ("once", 1, True),
    ]


def test_a_profile_gives_system_calls_and_blocks_that_were_not_freed():
    profile = valgrind.read(
        "fn=(1) send\n0 10 3 1\ncfn=(2) malloc\ncalls=5 0\n0 99 7\ncfn=(3) free\ncalls=2 0\n0 9\n"
        "fn=(4) clock_gettime@@GLIBC\n0 1 50\n"
    )
    assert (profile.syscalls, profile.unfreed) == ({"send": 3}, 3)


def test_the_whole_catalog_takes_few_streams_and_each_workload_is_in_one():
    recipes = [Recipe(catalog.for_the_survey(w), QUICK) for w in catalog.select("all", QUICK)]
    streams = stream.streams(recipes, lambda _: ["a"], QUICK, lanes=1)
    assert len(streams) == 5
    assert sorted(m.name for s in streams for m in s.members) == sorted(r.name for r in recipes)
    assert max(len(s.recipes) for s in stream.streams(recipes, lambda _: ["a"], QUICK, 8)) == 6


def test_crowded_workloads_stay_in_one_stream_however_many_lanes_are_free():
    recipes = [Recipe(catalog.parse(f"{verb}+crowded"), QUICK) for verb in ("insert", "update")]
    assert len(stream.streams(recipes, lambda _: ["a"], QUICK, lanes=2)) == 1


@pytest.mark.parametrize("work", [1, 100, 10**6])
def test_a_plan_has_a_warm_up_and_equal_steps_that_a_confirmation_makes_no_shorter(work):
    first, again = sizes.native(work, 900, apart=True), sizes.confirming(work, 900)
    assert all(min(plan) >= 1 and len(set(plan[1:])) == 1 for plan in (first, again))
    assert again[1] >= first[1]


def test_memory_that_rises_with_two_long_bursts_is_no_leak_in_a_confirming_run():
    def leaks(*kilobytes):
        return holdings.leaks([{MALLOC: size * 1000} for size in kilobytes], 1000)

    assert not leaks(0, 40, 40, 40, 40, 40, 60, 80)
    assert leaks(0, 0, 0, 0, 20, 40, 60, 80) == {MALLOC: 20}
