"""What the cache of counts keeps, under which key, and what it does with a damaged entry."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pytest_parallel_apply.record import Sample
from pytest_parallel_apply.settings.model import PROFILES
from pytest_parallel_apply.survey import count_cache
from pytest_parallel_apply.survey.facts import Instrument
from pytest_parallel_apply.survey.runs import Reading, Run
from pytest_parallel_apply.survey.stream import Stream
from pytest_parallel_apply.workloads import catalog
from pytest_parallel_apply.workloads.recipe import Recipe

QUICK = PROFILES["quick"]


def run_of(name):
    stream = Stream((Recipe(catalog.parse(name), QUICK),), ("a",), QUICK)
    return Run(stream, "a", Instrument.APPLY)


def readings():
    sample = Sample(build="a", workload="hot10", workers=0, round=0, seconds=3, transactions=9)
    sample.values, sample.functions = {"apply_instructions": 5.0}, {"main": 5.0}
    return {"hot10": Reading([sample], {"main"})}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(count_cache, "folder", lambda: tmp_path / "counts")
    return tmp_path / "counts"


def script(path, says):
    path.write_text(f"#!/bin/sh\necho '{says}'\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def key(tmp_path, monkeypatch):
    """The key of a made-up install, whose `ldd` names one library."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    library, loaded = tmp_path / "libc.so.6", tmp_path / "loaded.so"
    script(tmp_path / "ldd", f"libc.so.6 => {library} (0x00007f)")

    def key(
        server="1", libc="1", preloaded="1", valgrind="3.22", work_mem="4MB", run=None, where="a"
    ):
        count_cache._output.cache_clear()
        count_cache._linked.cache_clear()
        library.write_text(libc)
        loaded.write_text(preloaded)
        install = SimpleNamespace(contents={"postgres": server}, bindir=tmp_path / where, env={})
        build = SimpleNamespace(publisher=install, subscriber=install)
        settings = [{"work_mem": work_mem, "shared_preload_libraries": str(tmp_path / "loaded")}]
        program = script(tmp_path / "valgrind", valgrind)
        parts = count_cache.parts_of_the_key(run or run_of("hot10"), build, settings, program)
        return count_cache.key_of(parts)

    return key


@pytest.mark.parametrize("part", ["server", "libc", "preloaded", "valgrind", "work_mem"])
def test_each_part_of_a_build_changes_the_key(key, part):
    assert key() == key() != key(**{part: "another"})


@pytest.mark.parametrize("part", ["_processor", "_own_source"])
def test_so_do_the_processor_and_the_plugin(key, monkeypatch, part):
    before = key()
    monkeypatch.setattr(count_cache, part, lambda: "another")
    assert key() != before


def test_so_does_each_part_of_a_run(key):
    run = run_of("hot10")
    others = [
        run_of("hot11"),
        replace(run, instrument=Instrument.DECODE),
        replace(run, workers=2),
        replace(run, stream=replace(run.stream, profile=PROFILES["full"])),
    ]
    assert len({key(run=each) for each in [run, *others]}) == 5


def test_a_label_and_a_place_do_not(key):
    assert key() == key(run=replace(run_of("hot10"), build="b"), where="b")


def test_counts_come_back_marked_and_without_their_time():
    count_cache.store("k", readings())
    (sample,) = count_cache.load("k", replace(run_of("hot10"), build="b"))["hot10"].samples
    assert (sample.build, sample.reused, sample.values) == ("b", True, {"apply_instructions": 5})
    assert sample.seconds < 0.001


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"5.0", b"6.0")]
)
def test_a_damaged_entry_is_not_used(folder, damage):
    count_cache.store("k", readings())
    (folder / "k").write_bytes(damage((folder / "k").read_bytes()))
    assert count_cache.load("k", run_of("hot10")) is None


def test_nor_is_that_of_another_key(folder):
    count_cache.store("k", readings())
    (folder / "k").rename(folder / "other")
    assert count_cache.load("other", run_of("hot10")) is None


def test_the_entries_that_were_used_last_stay(folder, monkeypatch):
    for age, name in enumerate(["new", "old", "used"], 1):
        count_cache.store(name, readings())
        os.utime(folder / name, (1e9 - age, 1e9 - age))
    count_cache.load("used", run_of("hot10"))
    monkeypatch.setattr(count_cache, "MOST_BYTES", 3 * (folder / "new").stat().st_size)
    count_cache.store("last", readings())
    assert sorted(path.name for path in folder.iterdir()) == ["last", "new", "used"]
