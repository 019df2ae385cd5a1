"""What we read from outside the servers: logs, titles, control groups, profiles and clocks."""

import mmap
import os
import re
import struct
import time
from types import SimpleNamespace

import pytest

from pytest_parallel_apply.errors import MachineError
from pytest_parallel_apply.measurements.live.lag import keeps_growing
from pytest_parallel_apply.postgres import machine, processes, valgrind, wal
from pytest_parallel_apply.postgres.log import Log
from pytest_parallel_apply.replication.clock import Clock


def test_the_whole_log_is_read_from_its_mark_and_a_clients_error_is_no_trouble(tmp_path):
    log = Log(tmp_path / "log")
    log.path.write_text("t worker [1] FATAL:  bygone\n")
    log.mark()
    with log.path.open("a") as file:
        file.write("t client backend [2] ERROR:  deadlock detected\n")
        file.write("t worker [3] LOG:  noise\n" * 300_000)
        file.write("t worker [3] ERROR:  the ca")
    assert (log.trouble(), log.count(re.compile(b"noise"))) == ([], 300_000)
    with log.path.open("a") as file:
        file.write("use\n")
    assert log.trouble() == ["t worker [3] ERROR:  the cause"]


@pytest.mark.parametrize("name", ["", "parallel: ", "walsender: ", "logical replication worker: "])
@pytest.mark.parametrize(
    ("title", "role"),
    [
        ("logical replication apply worker for subscription 16 ", processes.LEADER),
        ("logical replication worker for subscription 16", processes.LEADER),
        ("logical replication parallel apply worker for subscription 16", processes.WORKERS),
        ("logical replication apply worker for subscription 17", None),
        ("logical replication apply worker for subscription 16  waiting", processes.LEADER),
        ("logical replication launcher", None),
        ("io worker 1", None),
    ],
)
def test_a_cluster_name_does_not_change_a_role(name, title, role):
    assert processes.role_of(f"postgres: {name}{title}", 16) == role


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/a/b",
            {"a/memory.max": "1000", "a/b/memory.max": "max", "a/cpu.max": "150000 100000"},
        ),
        (
            "5:memory:/a\n4:cpu,cpuacct:/a",
            {
                "memory/a/memory.limit_in_bytes": "1000",
                "cpu,cpuacct/cpu.cfs_quota_us": "150000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/a/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_limits_of_control_groups_above_ours(tmp_path, monkeypatch, membership, files):
    for name, text in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    assert (machine.total_memory(), machine.cpu_quota()) == (1000, 1.5)


def test_a_profile_gives_each_function_its_own_instructions():
    profile = (
        "events: Ir\nfn=(1) outer\n0 10\ncfn=(2) inner\ncalls=1 0\n0 99\n+1 5\n\nfn=(2)\n0 99\n"
    )
    assert valgrind.read(profile).instructions == {"outer": 15, "inner": 99}


def commit_record(xid, padding):
    main = struct.pack("=q", 5_000_000) + bytes(padding) + struct.pack("=Qq", 100 * xid, 0)
    tag = (
        struct.pack("=BB", 255, len(main))
        if len(main) < 256
        else struct.pack("=BI", 254, len(main))
    )
    body = b"\xfd\1\0" + tag + main
    record = struct.pack("=IIQBBxxI", 24 + len(body), xid, 8, 0x80, 1, 0) + body
    return record + bytes(-len(record) % 8)


def test_a_commit_is_found_once_wherever_a_segment_ends():
    data = commit_record(1, 4) + commit_record(2, 400) + b"\xfd" * 8 + commit_record(3, 12)
    for cut in range(0, len(data) + 1, 8):
        found = wal.Commits()
        wal._scan(wal._scan(data[:cut], 1000, found) + data[cut:], 1000, found)
        assert list(found.remote_lsns) == [100, 200, 300]


def test_a_commit_that_a_crash_tore_is_no_commit(tmp_path):
    """Its first half ends a page, and the next page says that it starts afresh."""
    torn = commit_record(9, 40)
    first = bytes(40) + commit_record(1, 4).ljust(256 - 40 - 48, b"\0") + torn[:48]
    second = bytes(24) + commit_record(2, 4).ljust(232, b"\0")
    (tmp_path / "pg_wal").mkdir()
    (tmp_path / f"pg_wal/{1:08}{0:016}").write_bytes(first + second)
    node = SimpleNamespace(
        data=tmp_path, admin=SimpleNamespace(execute=lambda _: [(512, 256, 1024, 8)])
    )
    assert list(wal.commits(node, 0).remote_lsns) == [100, 200]


def test_the_clock_leaves_out_the_time_for_which_a_drain_was_stopped(monkeypatch):
    moments = iter([100, 101, 110, 113])
    monkeypatch.setattr(time, "time", lambda: next(moments))
    clock = Clock()
    for step in (clock.resume, clock.pause) * 2:
        step()
    assert [clock.seconds_at(t) for t in (100.5, 105, 112)] == [0.5, 1, 3]
    assert clock.course([100.2, 100.4, 100.6, 113], 4) == [3, 0, 0, 1]


@pytest.mark.parametrize(
    ("lags", "growing"),
    [
        ([0.3 + n for n in range(100)], True),
        ([0.3 + n / 100 for n in range(100)], False),
        ([0.3] * 80 + [500 - 25 * n for n in range(20)], False),
        ([300] * 100, False),
    ],
)
def test_only_lag_that_keeps_growing_counts_as_falling_behind(lags, growing):
    assert keeps_growing([n / 100 for n in range(100)], lags) == growing


def test_wal_of_another_alignment_is_refused(tmp_path):
    admin = SimpleNamespace(execute=lambda _: [(512, 256, 1024, 4)])
    with pytest.raises(MachineError, match="aligns its WAL to 4 bytes"):
        wal.commits(SimpleNamespace(data=tmp_path, admin=admin, name="it"), 0)


def test_private_memory_is_read_from_the_page_tables():
    before = processes.exact_private_bytes(os.getpid())
    with mmap.mmap(-1, 8 << 20, flags=mmap.MAP_PRIVATE) as pages:
        pages.write(b"x" * len(pages))
        assert 7 << 20 < processes.exact_private_bytes(os.getpid()) - before < 11 << 20


def test_valgrind_obeys_only_our_arguments(tmp_path):
    assert "--command-line-only=yes" in valgrind.wrapper(tmp_path, tmp_path, "f")
