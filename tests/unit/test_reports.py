import csv
import io
import itertools
import json
import os
import random
import re
import shlex
import subprocess
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_parallel_apply.judging.figures import Figures
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.record import (
    BuildFacts,
    Gate,
    Outcome,
    Record,
    Round,
    Sample,
    dumps,
    loads,
)
from pytest_parallel_apply.record.merging import merged
from pytest_parallel_apply.report import (
    exports,
    failures,
    html,
    mail,
    markdown,
    numbers,
    terminal,
    timed,
)

GOLDEN = Path(__file__).parents[1] / "golden"
FORMS = {"terminal.txt": terminal.render, "mail.txt": mail.render, "summary.md": markdown.render}
EXPLAINED = partial(terminal.render, explain=True)
every_form = pytest.mark.parametrize("render", [*FORMS.values(), html.render])


def sample(build, workload, workers, seconds, transactions, **more):
    return Sample(
        build=build, workload=workload, workers=workers, round=1, seconds=seconds,
        transactions=transactions, **more,
    )  # fmt: skip


def relabelled(record, label):
    return loads(dumps(record).replace(b'"v23"', json.dumps(label).encode()))


@pytest.mark.parametrize("name", FORMS)
def test_golden(saved, name):
    """To accept a change, run with UPDATE_GOLDEN=1 and read the diff."""
    text = FORMS[name](judge(saved))
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / name).write_text(text)
    assert text == (GOLDEN / name).read_text()


@every_form
def test_manus_figures(render):
    """Manu's rates for H=10, and rates in the published ratios for K, on pgsql-hackers."""
    rates = {
        ("v27", "hot10"): (231_461, 1_387),
        ("v27", "indepK1"): (145_000, 1_392),
        ("v27", "indepK100"): (4_000, 2_000),
        ("v27", "indepK300"): (1_000, 1_220),
        ("no sleep", "indepK1"): (145_000, 126_150),
        ("no sleep", "indepK100"): (4_000, 8_520),
    }
    samples = [
        sample(build, workload, workers, 300_000 / rate, 300_000)
        for (build, workload), pair in rates.items()
        for workers, rate in zip((0, 4), pair, strict=True)
    ]
    text = " ".join(render(Record(samples=samples)).split())
    for figure in ("0.0060x", "0.0096x", "0.50x", "1.22x", "0.87x", "2.13x"):
        assert figure in text
    assert "v27 at 4 workers: parallel apply overtakes serial between K=100 and K=300" in text


def test_kurodas_table():
    seconds = {2: (336.03, 46.420), 4: (463.83, 42.994), 40: (844.06, 26.025)}
    samples = [
        sample(build, "tpcb200", workers, time, 800_000)
        for workers, times in seconds.items()
        for build, time in zip(("v27", "v28"), times, strict=True)
    ]
    rows = [line.split() for line in mail.render(Record(samples=samples)).splitlines()]
    assert ["workers", "v27", "v28"] in rows
    assert ["4", "463.83", "42.99"] in rows


@pytest.mark.parametrize(
    ("head", "patched", "published"),
    [
        ((3945, 1138, 1166, 1205), (3559, 886, 355, 490), "10% 22% 70% 59%"),
        ((2363, 1357, 1354, 1355), (2077, 1358, 762, 756), "12% 0% 44% 44%"),
        ((11898, 5855, 1868, 1631), (21905, 8254, 3531, 1626), "-84% -41% -89% 0%"),
        ((21740, 7109, 3454, 1703), (21585, 10877, 4779, 2293), "1% -53% -38% -35%"),
        ((36094, 18105, 8595, 3567), (36305, 18199, 8151, 3710), "-1% -1% 5% -4%"),
        ((38077, 18406, 9426, 5559), (36763, 18027, 8896, 4166), "3% 2% 6% 25%"),
    ],
)
def test_smiths_percentages(head, patched, published):
    """Peter Smith's milliseconds, on pgsql-hackers."""
    samples = [
        sample(build, "busy10", workers, ms / 1000, 100, family="tablesync")
        for build, times in (("HEAD", head), ("v24", patched))
        for workers, ms in zip((2, 4, 8, 16), times, strict=True)
    ]
    assert f"improvement {published}" in " ".join(mail.render(Record(samples=samples)).split())


@every_form
def test_warnings_reach_every_report(saved, render):
    saved.builds[1].assertions, saved.builds[1].optimised = True, False
    saved.state = "interrupted"
    text = " ".join(render(saved).split())
    for warning in (
        "has assertions enabled",
        "without optimisation",
        "builds differ",
        "did not finish",
    ):
        assert warning in text


@every_form
def test_an_empty_record_is_not_green(render):
    assert re.search("Nothing was (decided|compared)", render(Record()))


@pytest.mark.parametrize("render", [markdown.render, html.render, EXPLAINED])
def test_a_drain_with_no_sampled_state_gets_no_table(saved, render):
    assert "Where the time went" in render(saved)
    for found in saved.attributions:
        found.roles, found.workers = [], 0
    assert "Where the time went" not in render(saved)


def test_a_label_stays_text(saved):
    label = "=<b>a|b'*x*"
    record = relabelled(saved, label)
    assert "<b>" not in html.render(record)
    assert "=&lt;b&gt;a|b&#39;" in html.render(record)
    assert r"=&lt;b&gt;a\|b'\*x\*" in markdown.render(record)
    assert f"'{label}" in {
        row["build"] for row in csv.DictReader(io.StringIO(exports.samples_csv(record)))
    }
    names = [
        case.get("name") for case in ElementTree.fromstring(exports.junit(record)).iter("testcase")
    ]
    assert any(label in name for name in names)


@pytest.mark.parametrize("label", ["é" * 100, "补丁 v2", "x" * 100])
def test_mail_is_ascii_in_72_columns(saved, label):
    text = mail.render(relabelled(saved, label))
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 72


@given(st.lists(st.text(st.characters(min_codepoint=32, codec="utf-8"), max_size=150), max_size=4))
def test_the_folded_command_is_the_same_to_a_shell(words):
    text = mail.render(Record(commands=[shlex.join(["printf", r"%s\0", "first", *words])]))
    command = text.partition(":\n")[2]
    assert max(map(len, command.splitlines())) <= 72
    printed = subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[1:-1] == words


def test_junit_has_the_figures_and_shows_inconclusive_as_such(saved):
    gate = next(gate for gate in saved.gates if gate.verdict == "pass")
    gate.verdict = "inconclusive"
    suite = ElementTree.fromstring(exports.junit(saved))[0]
    case = next(c for c in suite if c.get("classname") == gate.test and gate.build in c.get("name"))
    assert case.find("skipped").get("type") == "inconclusive"
    figures = {p.get("name"): p.get("value") for p in case.iter("property")}
    assert float(figures[f"{gate.kind}.{gate.build}.ratio"]) == pytest.approx(gate.ratio, rel=1e-3)
    assert int(suite.get("failures")) == sum(g.verdict == "fail" for g in saved.gates) > 0


def test_csv_has_every_sample(saved):
    rows = list(csv.DictReader(io.StringIO(exports.samples_csv(saved))))
    assert [float(row["seconds"]) for row in rows] == [s.seconds for s in saved.samples]


def test_the_mail_opens_with_the_findings_and_has_its_tables_before_the_conditions(saved):
    text = mail.render(saved)
    opening = " ".join(text.partition("\n\n")[0].split())
    assert re.match(r"v23 with 4 workers is slower than pg18's serial apply in hot10", opening)
    assert "0.018x the speed (0.018-0.021 in 3 runs). Its leader slept" in opening
    answers = [
        "Good news: v23-mended is faster",
        "No slowdown",
        "ratio     interval\n",
        "Machine:",
        "pytest -",
    ]
    assert sorted(answers, key=text.index) == answers


def test_a_noisy_run_says_so(saved):
    assert "noisy:" not in terminal.render(saved)
    for gate in saved.gates:
        gate.sliced = [Round(ratio) for ratio in (0.8, 1.2) * 3] if gate.sliced else []
    assert "the run was noisy" in terminal.render(saved)


def test_a_crash_leads_and_like_errors_are_told_once(saved):
    def broke(test, line):
        return Outcome(
            test, "error", f"b is at fault: it failed; the log of b's subscriber:\n  {line}"
        )

    crash = (
        'LOG:  background worker "apply" (PID 7) was terminated by signal 11: Segmentation fault'
    )
    assert "left the right rows" in " ".join(mail.render(saved).split())
    saved.tests += [broke(f"t::test[{n}]", f"12:0{n} [{n}] ERROR:  no data left") for n in range(5)]
    saved.tests.append(broke("pa/test_oracle.py::test_oracle[mixed]", crash))
    text = " ".join(mail.render(saved).split())
    assert text.startswith(
        'test_oracle[mixed] broke: b is at fault: it failed: background worker "apply" was '
        "terminated by signal 11: Segmentation fault."
    )
    assert markdown.render(saved).partition("```")[0].count("no data left") == 1
    assert "the same in test[1], test[2], test[3] and test[4]" in failures.errors(saved)[0]
    saved.tests += [broke(run.test, crash) for run in saved.oracles]
    assert "left the right rows" not in " ".join(mail.render(saved).split())


def compared(ratios, started):
    cell = {"workload": "bulk", "workers": 0, "test": "t"}
    gate = Gate(
        **cell, build="b", kind="regression", threshold=0.9, against_build="a", ratio=None,
        low=None, high=None, ratios=ratios, verdict="pass",
    )  # fmt: skip
    cell |= {"round": 1, "seconds": 1, "started": started, "values": {"rate": 100 * started}}
    samples = [Sample(**cell, build=b, transactions=100 * started) for b in "ab"]
    return judge(Record(gates=[gate], samples=samples))


def test_a_large_but_unsure_ratio_is_not_called_no_change():
    assert "No slowdown of over 2% in bulk" in mail.render(compared([0.98, *[1.04] * 5], 1))
    assert "No clear result for speed in bulk (1.24x, 90% interval 0.98-1.24)" in mail.render(
        compared([0.98, *[1.24] * 5], 1)
    )


def test_a_cell_that_was_run_again_keeps_its_own_figures_however_it_is_merged():
    first, second = compared([1.0] * 6, 1), compared([1.5] * 6, 2)
    both = merged([first, second])
    text = " ".join(mail.render(both).split())
    assert "bulk 100 100 1.00x" in text
    assert "bulk [2nd] 200 300 1.50x" in text
    for parts in itertools.permutations([first, second, both]):
        assert sorted(gate.variant for gate in merged(parts).gates) == ["", "2nd"]


def seeded_record(seed):
    """Three builds. Each cell is compared with the first build's serial or parallel arm."""
    rng = random.Random(seed)
    record = Record(builds=[BuildFacts(label=label, version="18") for label in "abc"])
    for workload, workers in itertools.product(("hot10", "indep"), (0, 4)):
        against = rng.choice([0, workers])
        base = 10 ** rng.uniform(0, 5)
        cell = {"workload": workload, "test": f"{workload}-w{workers}"}
        arms = {"a": against, "b": workers, "c": workers}
        record.samples += [
            Sample(
                **cell,
                build=b,
                workers=w,
                round=n,
                seconds=rng.uniform(5, 20) / base,
                transactions=10,
                values={"wal_bytes": 1},
            )
            for (b, w), n in itertools.product(arms.items(), range(3))
        ]
        for build in "bc":
            true = rng.choice([1, 10 ** rng.uniform(-2, 0.7)])
            record.gates.append(
                Gate(
                    **cell, build=build, workers=workers, kind="regression", threshold=0.9,
                    against_build="a", against_workers=against, ratio=None, low=None, high=None,
                    ratios=[true * rng.uniform(0.95, 1.05) for _ in range(12)], verdict="pass",
                )
            )  # fmt: skip
    return judge(record)


@pytest.mark.parametrize("seed", range(25))
def test_a_rows_rates_give_its_ratio_and_every_report_has_the_same_figures(seed):
    record = seeded_record(seed)
    figures = Figures(record)
    texts = [
        re.sub(r"<[^>]*>|[|\\]", " ", render(record)) for render in (markdown.render, html.render)
    ]
    texts = [" ".join(text.split()) for text in texts]
    brief = [" ".join(render(record).split()) for render in (terminal.render, mail.render)]
    for gate in record.gates:
        line = timed.line(figures.of_gate(gate), figures)
        ratio = numbers.ratio(line.ratios[0])
        a, b, quotient = (
            float(text.replace(",", "").rstrip("x")) for text in (line.before, line.after, ratio)
        )
        half_a_digit = 0.5 * 10.0 ** -len(ratio[:-1].partition(".")[2])
        assert abs(b / a - quotient) <= half_a_digit + 0.011 * quotient
        row = f"{gate.workload} {gate.workers} {line.before} {line.after} {ratio}"
        assert all(row in text for text in texts)
        assert all(row in text or "more result" in text for text in brief)
        pattern = f"at {ratio} of .*\n.* {line.before} txn/s, .* {line.after} txn/s"
        assert re.search(pattern, failures.failure(gate, figures))
