"""Signals to pytest, and servers that die, at seeded moments."""

import fcntl
import json
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from pytest_parallel_apply.record import load

pytestmark = pytest.mark.alone

SLICED = [
    *(
        "--pa-bin=a=pg18",
        "--pa-bin=b=pg18",
        "--pa-workloads=" + ",".join(f"hot{h}" for h in range(1, 30)),
    ),
    *("--pa-workers=0", "--pa-rounds=1", "--pa-transactions=3000", "--pa-out=out"),
]
STRIKES = [
    pytest.param(
        number,
        seed,
        id=f"{number.name}-{seed}",
        marks=[pytest.mark.soak] if seed > 0 or number == signal.SIGINT else [],
    )
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
    for seed in range(11)
]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_stopped_process(pid):
    try:
        return any(p.status() == "stopped" for p in psutil.Process(pid).children(recursive=True))
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("number", "seed"), STRIKES)
def test_a_signal_leaves_nothing_behind(pytester, run, leftovers, number, seed):
    """Even seeds strike while a pair is stopped between slices; odd ones anywhere."""
    out, rng = pytester.path / "out", random.Random(seed)
    process = subprocess.Popen([sys.executable, "-m", "pytest", *SLICED])
    try:
        wait_for(lambda: (out / "results.json").exists() and load(out).gates)
        time.sleep(rng.uniform(0, 2) if seed else 0)
        if seed % 2 == 0:
            wait_for(lambda: has_stopped_process(process.pid))
        process.send_signal(number)
        status = process.wait(30)
    finally:
        process.kill()
    record = load(out)
    assert record.gates[0].workload == "hot1"
    if number == signal.SIGKILL:
        assert record.state == "running"
        wait_for(lambda: all(trace.startswith("folder") for trace in leftovers()), 20)
        assert leftovers()
        run("--pa-bin=pg18", "--collect-only", status=0)  # removes the stale folder
    else:
        assert (status, record.state) == (2, "interrupted")
        assert "because the run was stopped" in " ".join((out / "mail.txt").read_text().split())
    assert not leftovers()


def test_only_our_own_stale_folders_are_removed(run, open_folder):
    for name in ("stale", "foreign", "in-use"):
        (open_folder / f"pytest-parallel-apply-{name}").mkdir()
    (open_folder / "pytest-parallel-apply-stale/owner.lock").touch()
    with (open_folder / "pytest-parallel-apply-in-use/owner.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run(
            "--pa-bin=pg18",
            "--collect-only",
            "--pa-workloads=hot1",
            f"--pa-work-dir={open_folder}",
            status=0,
        )
    assert sorted(path.name[22:] for path in open_folder.iterdir()) == ["foreign", "in-use"]


_SOAK = """
    import json, random, threading, time
    import psutil, pytest

    VICTIMS = ["apply worker", "walsender", "checkpointer", "subscriber", "publisher"]
    usage = []

    def kill(victim, delay):
        me = psutil.Process()
        titled = lambda words: [p for p in me.children(True) if words in " ".join(p.cmdline())]
        for _ in range(2000):
            try:
                (leader,), (sender,) = titled("apply worker"), titled("walsender")
                break
            except (ValueError, psutil.Error):
                time.sleep(0.005)
        time.sleep(delay)
        nodes = dict(subscriber=leader.parent(), publisher=sender.parent())
        (nodes.get(victim) or titled(victim)[0]).kill()

    @pytest.mark.parametrize("n", range(COUNT))
    def test_drain(pa_pair, n):
        assert pa_pair.publisher.value("SELECT count(*) FROM pg_replication_slots") == 0
        assert pa_pair.subscriber.value("SELECT count(*) FROM pg_replication_origin") == 0
        assert pa_pair.subscriber.value("SELECT count(*) FROM pg_database") == 4
        usage.append((psutil.Process().num_fds(), psutil.Process().memory_info().rss))
        open("usage.json", "w").write(json.dumps(usage))
        doomed = n in DOOMED
        pa_pair.execute("CREATE TABLE t (n int PRIMARY KEY)")
        with pa_pair.backlog():  # a doomed drain is long enough to be struck in the middle
            rows = 150_000 if doomed else 500
            pa_pair.publisher.execute("INSERT INTO t SELECT generate_series(1, %s)", [rows])
        if doomed:
            victim = VICTIMS[DOOMED.index(n) % len(VICTIMS)]
            threading.Thread(target=kill, args=(victim, random.Random(n).uniform(0, 0.1))).start()
        pa_pair.drain(workers=0)
"""


@pytest.mark.parametrize(
    ("count", "kills"), [(3, 1), pytest.param(200, 30, marks=pytest.mark.soak)]
)
def test_killed_servers_fail_the_right_tests(run, pytester, count, kills):
    doomed = sorted(random.Random(count).sample(range(count), kills))
    pytester.makepyfile(_SOAK.replace("COUNT", str(count)).replace("DOOMED", str(doomed)))
    tests = run("--pa-bin=pg18", status=1, own_process=True).record.tests
    assert [test.outcome for test in tests] == [
        "error" if n in doomed else "passed" for n in range(count)
    ]
    assert all(
        re.search("signal 9|has died|unexpected postmaster exit", tests[n].message) for n in doomed
    )
    files, memory = zip(*json.loads((pytester.path / "usage.json").read_text()), strict=True)
    settled = memory[min(5, count - 2)]
    print(f"open files {min(files)} to {max(files)}, {settled >> 20} to {memory[-1] >> 20} MB")
    assert max(files) - min(files) <= 2
    assert memory[-1] < 1.15 * settled


@pytest.mark.parametrize("victim", ["subscriber", pytest.param("pytest", marks=pytest.mark.soak)])
def test_a_synchronous_run_ends_at_once_when_it_is_struck(pytester, pg18, leftovers, victim):
    options = ["--pa-bin=pg18", "--pa-live", "--pa-workloads=hot10", "--pa-workers=0", "-k", "sync"]
    # The run with no standby comes first, and is spared its 600 s.
    pytester.makeconftest("""
        from pytest_parallel_apply.measurements.live.sync_commit import SyncCommitTrial
        SyncCommitTrial._without_standby = lambda *_: None
    """)
    command = [sys.executable, "-m", "pytest", *options, "--pa-live-time=600", "--pa-out=out"]
    process = subprocess.Popen([*command, "--pa-transactions=80"])

    def titled(words):
        with suppress(psutil.Error):
            every = psutil.Process(process.pid).children(recursive=True)
            return [child for child in every if words in " ".join(child.cmdline())]

    try:
        wait_for(lambda: titled("--time=600") and titled(" waiting for "))
        if victim == "pytest":
            process.send_signal(signal.SIGINT)
        else:
            for _ in range(2):  # after the first time, it is tried again
                wait_for(lambda: titled("--time=600") and titled(" waiting for "))
                pgbench = titled("--time=600")[0]
                wait_for(lambda: [each.parent().kill() for each in titled("apply worker") or []])
                psutil.wait_procs([pgbench], 15)
        assert process.wait(15) == (2 if victim == "pytest" else 1)
    finally:
        process.kill()
    if victim == "subscriber":
        assert "pg18's subscriber" in load(pytester.path / "out").tests[0].message
    assert not leftovers()
