"""What the reports say, and in which order, of made-up results."""

import email
import os
import re

import pytest
from msgspec.structs import replace

from pytest_parallel_apply.errors import FailureKind
from pytest_parallel_apply.judging.figures import Figures
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.judging.ratios import Row
from pytest_parallel_apply.measurements.drain import DrainTrial
from pytest_parallel_apply.measurements.live.sync_commit import SyncCommitTrial
from pytest_parallel_apply.record import (
    Arm,
    Attribution,
    BuildFacts,
    Failure,
    Gate,
    Message,
    Record,
    Role,
    Round,
    Sample,
    Standing,
)
from pytest_parallel_apply.record.merging import absorb, merged
from pytest_parallel_apply.report import files, html, mail, markdown, survey_map, terminal
from pytest_parallel_apply.report.summary import summarised
from pytest_parallel_apply.survey.facts import FACTS

every_form = pytest.mark.parametrize(
    "render", [terminal.render, mail.render, markdown.render, html.render]
)
UNMEASURED = {"ratios": [], "ratio": None, "low": None, "high": None, "verdict": "pass"}
JARGON = r"--pa-|\b(cells?|gates?|drains?|survey\w*|oracle|arms?|floor|rounds?|txn)\b|-w\d"


def timed(name, ratios, workers=0, build="b", rate=1000, facts=DrainTrial.facts, **fields):
    cell = {"workload": name, "workers": workers, "test": f"{name}-w{workers}"}
    cell |= {"family": facts.family, "parameters": fields.pop("parameters", {})}
    standing, more = fields.pop("standing", Standing.COUNTS), fields.pop("values", {})
    samples = [
        Sample(
            **cell, build=label, round=n, seconds=fields.get("seconds", 0.3), transactions=300,
            started=rate + n, worker_share=0.5,
            values={facts.main: rate * ratio} | more.get(label, {}),
            **{k: v for k, v in fields.items() if label == build and k != "seconds"},
        )
        for n, each in enumerate(ratios)
        for label, ratio in (("a", 1), (build, each))
    ]  # fmt: skip
    gate = Gate(
        **cell, **UNMEASURED, build=build, kind="regression", metric=facts.main, threshold=0.9,
        against_build="a", against_workers=workers, whole=[Round(r, standing) for r in ratios],
    )  # fmt: skip
    return Record(samples=samples, gates=[gate], measurements={facts.family: facts})


def counted(name, factor=1.0, warns=False):
    cell = {"workload": name, "workers": 0, "test": name, "family": "survey"}
    warning = Message(level="WARNING", text="left open", example="left open", count=9)
    samples = [
        Sample(
            **cell, build=label, round=n, seconds=1, transactions=100,
            values={"apply_instructions": 5e4 * each, "decode_leak": 0},
            functions={"main": 5e4, f"in_{name[:4]}": 5e4 * (each - 1)},
            messages=[warning] if warns and label == "b" else [],
        )
        for n in (1, 2)
        for label, each in (("a", 1), ("b", factor))
    ]  # fmt: skip
    gate = Gate(
        **cell, **UNMEASURED, build="b", kind="regression", metric="apply_instructions",
        threshold=0.9, against_build="a", whole=[Round(1 / factor)] * 2, agreement=0.005,
    )  # fmt: skip
    return Record(samples=samples, gates=[gate], measurements={"survey": FACTS})


def run(*parts, builds="ab", **settings):
    facts = [
        BuildFacts(label=b, version="18", subscription={"streaming": "on"} | settings.get(b, {}))
        for b in builds
    ]
    record = Record(builds=facts, commands=["pytest --pa-bin=a=pg18 --pa-bin=b=pg18"])
    for part in parts:
        absorb(record, part)
        record.workloads[part.samples[0].workload] = "Some transactions, described at length. " * 2
    return judge(record)


def said(record, render=mail.render):
    return " ".join(render(record).split())


SAME = [0.99, 1.01] * 4
A_LITTLE_SLOWER = [0.905, 0.91, 0.91, 0.91, 0.91, 0.92, 0.98, 0.99]


@every_form
def test_a_slowdown_within_the_tolerance_is_the_news(render):
    record = run(timed("hot", A_LITTLE_SLOWER), counted("hot", 1.08))
    assert summarised(record).headline.startswith("Slower, within the tolerance")
    text = said(record, render).replace("&#39;", "'")
    slower = text.index(
        "b's serial apply is slower than a's in hot: 0.91x the speed (90% interval 0.91-0.99)"
    )
    assert slower < text.index("8.0% more CPU instructions")


def test_more_instructions_alone_are_in_the_heading_too():
    assert summarised(run(counted("hot", 1.05))).headline.startswith("More instructions, within")
    assert summarised(run(counted("hot"), timed("hot", SAME))).headline.startswith("Passed (")


def test_among_many_tests_one_that_leans_by_chance_is_only_a_doubt():
    leaning = timed("odd", [0.95, 0.96, 0.96, 0.96, 0.98, 0.99])
    assert summarised(run(leaning)).worse
    many = run(leaning, *(timed(f"w{n}", SAME) for n in range(20)))
    assert not summarised(many).worse
    assert "Perhaps worse, but unconfirmed: speed in odd (0.96x, 90% interval 0.95-0.99)" in said(
        many
    )


@every_form
def test_only_what_was_ruled_out_is_said(render):
    text = said(run(timed("hot", [0.92, 1, 1.01, 1.02, 1.05, 1.17])), render)
    assert "No slowdown of over 8% in hot." in text
    assert not re.search("No change|No cost", text)


def test_a_workload_that_only_the_baseline_ran_rules_nothing_out():
    lost = counted("lost")
    lost.samples, lost.gates = [s for s in lost.samples if s.build == "a"], []
    text = said(run(lost, counted("hot")))
    assert "warning showed in 1 workload." in text
    assert "In 1 workload with serial apply, b ran at most 1% more CPU instructions than a" in text


def crowded_run():
    parts = [counted(f"{n:04}+rows+wide+toast", 1.02 + n / 100, warns=n == 7) for n in range(40)]
    parts += [counted(f"b{n:03}", 0.9 - n / 100) for n in range(10)]
    parts += [timed(f"hot{n}", [0.5 + n / 100] * 12, 4) for n in range(20)]
    return run(*parts, timed("gains", [2.0] * 8), timed("quiet", SAME))


def test_of_many_findings_ten_that_fail_are_told_and_none_is_lost_in_silence():
    record = crowded_run()
    summary = summarised(record)
    assert [f.text[:9] for f in summary.findings[:2]] == ['b logs "W', "b is slow"]
    for text in (terminal.render(record, 80), mail.render(record)):
        told = [each for each in summary.worse if each.text in " ".join(text.split())]
        assert len(told) == 10 < len(summary.worse)
        assert all(each.fails for each in told)
        assert re.search(
            r"has \d+ more findings. Of those, \d+ are serious", " ".join(text.split())
        )
        assert "Good news: b's serial apply is faster than a's in gains" in text
    assert all(finding.subject for finding in summary.findings)
    assert html.render(record).count("more CPU instructions than") >= 40


def test_the_mail_has_no_word_of_ours_and_explains_each_workload():
    text = mail.render(crowded_run()).partition("To repeat all")[0]
    assert not re.search(JARGON, text)
    rows = re.findall(r"^  (hot\d+) +4 ", text, re.MULTILINE)
    assert rows
    assert all(f"\n{name}: Some transactions" in text for name in rows)


def test_the_mail_keeps_its_intervals_and_the_settings_that_readers_ask_for():
    text = said(run(timed("x" * 40, [0.5] * 12, 4, rate=1_234_567)))
    assert "1,230,000 617,000 0.50x 0.50-0.50" in text
    assert "fsync=on" in text


def test_a_long_word_of_a_command_is_parted_only_at_its_joints():
    name = "+".join(["subscriber_partitioned"] * 5)
    lines = mail.render(Record(commands=[f"pytest --pa-workloads={name}"])).splitlines()
    assert [line[-2:] for line in lines[-3:-1]] == ["+\\", "+\\"]


def test_a_sweep_is_in_the_order_of_its_sizes():
    sizes = [1, 10, 100, 1000, 10000]
    parts = [timed(f"indepK{k}", [0.8 - k % 7 / 20] * 12, parameters={"K": k}) for k in sizes]
    for render in (terminal.render, mail.render):
        rows = re.findall(r"^  indepK(\d+) ", render(run(*parts[::-1])), re.MULTILINE)
        assert rows == list(map(str, sizes))


def test_no_finding_rests_on_suspended_workers():
    suspended = timed("big", [3.0] * 8, 4, standing=Standing.NO_PASS, remark="suspended")
    summary = summarised(run(suspended, timed("hot", [1.5] * 8, 4)))
    assert [finding.cell.workload for finding in summary.findings] == ["hot"]
    assert (
        "b fell back to serial apply in some or all runs of big (4 workers)" in summary.left_open[0]
    )


@pytest.mark.parametrize(("remark", "findings"), [("", 1), ("suspended", 0)])
def test_a_cost_is_compared_only_in_rounds_in_which_both_builds_used_workers(remark, findings):
    part = timed("big", [1.0] * 12, 4, values={"a": {"apply_cpu": 100}, "b": {"apply_cpu": 200}})
    for sample in part.samples:
        sample.workers_started = 4
        sample.remark = remark if sample.build == "a" else ""
    assert len(summarised(run(part)).findings) == findings


@pytest.mark.parametrize("streamed", [0, 900])
def test_a_setting_that_had_no_chance_to_matter(streamed):
    values = {"a": {"stream_bytes": streamed}, "b": {"stream_bytes": 0}}
    text = said(run(timed("hot", SAME, values=values), b={"streaming": "off"}))
    assert ("streaming, which had no chance to matter" in text) == (not streamed)


def test_the_html_has_a_long_name_in_full_where_the_mail_has_a_letter():
    name = "insert+savepoints+streamed+subscriber_partitioned+after_trigger"
    record = run(timed(name, [0.5] * 8))
    assert "slower than a's in workload A" in said(record)
    assert f"in {name}: 0.50x the speed" in said(record, html.render)


def test_the_html_tells_every_shared_failure_that_the_mail_leaves_to_it():
    part = timed("hot", SAME)
    part.failures = [
        Failure(
            workload=f"broken{n}", workers=0, test=f"broken{n}", family="drain", build=build,
            kind=FailureKind.CRASH, signature=f"cause {n}", summary=f"cause {n}", message="",
        )
        for n in range(5)
        for build in "ab"
    ]  # fmt: skip
    record = run(part)
    assert "The HTML report describes 2 more failures." in said(record)
    assert said(record, html.render).count("<li>Both a and b failed") == 5
    assert "The HTML report" not in said(record, html.render)


def test_other_work_on_the_machine_is_among_the_conditions():
    assert "Other load: 1.5 CPUs" in said(run(timed("hot", SAME, other_cpus=1.5)))
    assert "kept 1.5 CPUs busy" in said(run(timed("hot", SAME, other_cpus=1.5)), terminal.render)
    assert "CPUs busy" not in said(run(timed("hot", SAME, other_cpus=0.02)), terminal.render)


def test_only_a_figure_from_cut_runs_is_marked():
    part = timed("hot", [0.1] * 8, cut=True)
    part.samples[0].cut = True  # one slow round of the baseline
    assert "hot 1,000 100* 0.10x" in said(run(part))


def test_a_merge_of_other_sets_of_builds_keeps_each_runs_figures():
    first = run(timed("hot", [0.5] * 12))
    second = run(timed("hot", [2.0] * 8, build="c", rate=3000), builds="ac")
    text = said(merged([first, second]))
    assert "hot 1,000 500 0.50x" in text
    assert "hot [2nd] 3,000 6,000 2.00x" in text


def test_the_first_releases_file_keeps_the_figures_that_it_measured(saved):
    """As that release printed them."""
    figures = Figures(judge(saved))
    rates = [figures.value(Row("drain", "hot10", ""), Arm("v23", w)) for w in (0, 4)]
    assert [round(rate, -1) for rate in rates] == [pytest.approx(76_600, abs=50), 1430]
    assert "rate is calculated" not in said(saved)
    assert "rate is calculated" in said(run(timed("hot", SAME)))


def test_commit_latency_is_no_finding():
    values = {"a": {"commit_latency": 1}, "b": {"commit_latency": 2}}
    record = run(timed("hot", SAME, facts=SyncCommitTrial.facts, values=values))
    assert not summarised(record).findings
    assert "commit latency" in html.render(record)


@pytest.mark.parametrize("seconds", [0.3, 3])
def test_only_a_long_drain_gets_a_chart(seconds):
    page = html.render(run(timed("hot", SAME, seconds=seconds, course=[900, 1000, 1100])))
    assert ("Apply over time" in page) == (seconds > 1)


def test_the_map_shows_where_two_features_meet():
    record = run(
        counted("insert+toast+binary", warns=True),
        counted("update+toast"),
        counted("update+binary", 1.02),
    )
    (found,) = survey_map.maps(record)
    states = {pair: square.state.name for pair, square in found.squares.items()}
    assert states["toast", "binary"] == "FAULT"
    assert (states["toast", "toast"], states["binary", "binary"]) == ("SAME", "SLIGHT")
    assert ("insert", "update") not in states


@pytest.mark.parametrize("name", ["schema.sql", "../schema.sql"])
def test_only_plain_names_are_attached(tmp_path, name):
    record = run(timed("hot", [0.5] * 12))
    record.attachments = {"hot": {name: "CREATE TABLE t ()"}}
    files.write_reports(record, tmp_path)
    written = [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.sql")]
    assert written == (["attachments/hot/schema.sql"] if name == "schema.sql" else [])
    assert ("I have attached" in said(record)) == bool(written)


def test_a_failure_is_never_good_news():
    part = timed("waits", [1.5] * 12, 4)
    part.gates[0].threshold, part.gates[0].bar = 2.0, "floor"
    summary = summarised(run(part))
    assert not summary.better
    assert "it runs at 1.50x of a, where 2.00x is required" in summary.worse[0].text


def test_a_limit_on_a_count_that_is_missed_is_told_once():
    part = counted("hot", 1.05)
    part.gates.append(replace(part.gates[0], kind="cost", threshold=1 / 1.01))
    (finding,) = summarised(run(part)).worse
    assert finding.fails
    assert "tolerance" not in finding.text


def test_a_rise_too_small_for_a_finding_is_not_ruled_out():
    part = counted("tiny", 1.05)
    for sample in part.samples:
        sample.transactions = 1
    assert "at most 5% more CPU instructions" in said(run(part, counted("hot")))


@pytest.mark.parametrize(("ratios", "is_told"), [(SAME, True), ([0.5] * 8, False)])
def test_more_instructions_that_the_clock_does_not_show_are_told_as_such(ratios, is_told):
    text = said(run(counted("hot", 1.5), timed("hot", ratios)))
    assert ("no clear change of speed there (1.00x)" in text) == is_told


def test_a_short_look_at_suspended_workers_rules_nothing_out():
    look = timed("big", [1.0], 2, remark="suspended")
    look.gates = []
    for sample in look.samples:
        sample.worker_share = 0
    text = said(run(look, counted("hot")))
    assert "some or all runs of big (2 workers)" in text
    assert "A quick look" not in text


def test_a_workload_counts_as_checked_with_workers_only_if_the_candidate_used_them():
    def surveyed(name, share_of_b, *messages):
        part = counted(name)
        part.samples += [
            replace(
                sample,
                workers=4,
                instrument="workers",
                values={"decode_leak": 0},
                worker_share=share_of_b if sample.build == "b" else 0.5,
                messages=list(messages),
            )
            for sample in part.samples
        ]
        return part

    line = Message(level="LOG", text="parallel apply suspended", example="", count=1, rare=True)
    parts = [surveyed("first", 0.5, line), surveyed("second", 0), surveyed("third", 0)]
    text = said(run(*parts, counted("fourth"), counted("fifth")))
    assert "No new leak or warning showed in 5 workloads" in text
    assert "In 1 of those, the parallel workers were checked too" in text
    assert "For 4 of the 5 workloads, the leak check covers only serial apply: in 2 of" in text
    assert "in 2 of them, b's leader applied almost everything itself" in text
    assert "parallel apply; in 2 of them, workers were not tried." in text


def test_code_without_a_symbol_is_not_named_by_its_address():
    part = counted("insert", 1.5)
    for sample in part.samples:
        sample.functions["0x00000000001eff80"] = sample.functions.pop("in_inse")
    text = said(run(part))
    assert "most of the difference is in a function without a symbol" in text
    assert "0x0" not in text


def test_a_later_runs_attachments_replace_ours_but_none_that_were_edited(tmp_path):
    for name in ("first", "edited", "last"):
        record = run(timed(name, [0.5] * 12))
        record.attachments = {name: {"repro.sh": "", "schema.sql": ""}}
        files.write_reports(record, tmp_path)
        if name == "edited":
            os.utime(tmp_path / "attachments/edited/schema.sql", (2**32, 2**32))
    assert sorted(path.name for path in (tmp_path / "attachments").iterdir()) == ["edited", "last"]


def test_the_mail_links_to_the_plugin_if_its_metadata_has_an_address(monkeypatch):
    about = email.message_from_string("Version: 1.2\nProject-URL: Source, https://example.org/x")
    monkeypatch.setattr(mail, "metadata", lambda _: about)
    assert "pytest-parallel-apply 1.2 (https://example.org/x) and" in said(run(timed("hot", SAME)))


def test_the_sleep_that_is_named_is_the_candidates_and_not_the_workloads():
    part = timed("waiting1", [0.3] * 12, workers=4)
    for build, trigger, bare in (("a", 0.6, 0.03), ("b", 0.22, 0.14)):
        states = {"Timeout/PgSleep": trigger, "asleep outside any wait event": bare}
        roles = [Role("parallel workers", states, 1, 1)]
        cell = part.gates[0].moved_to(build).where
        part.attributions.append(Attribution(**cell, roles=roles, seconds=1, worker_share=0.5))
    assert "workers slept 14% of the time, without reporting a wait event: about 16x as" in said(
        run(part)
    )


def test_a_rate_with_workers_leaves_out_the_odd_run_in_which_they_were_suspended():
    record = run(timed("hot", [1.0] * 3, 4, rate=1500))
    first, *others = (each for each in record.samples if each.build == "a")
    suspended = replace(first, values={"rate": 45_000}, remark="suspended")
    record.samples = [suspended, *(replace(each, method="sliced") for each in others)]
    assert Figures(record).value(Row.of(first), first.arm) == pytest.approx(1500)


def test_rates_are_from_the_rounds_of_their_ratio_though_one_build_mostly_gave_up():
    record = run(timed("hot", [2.0] * 5, 4, rate=1500))
    for each in record.samples:
        each.workers_started = 4
        if each.build == "a" and each.round >= 2:
            each.values, each.remark = {"rate": 28_000}, "suspended"
    figures, row = Figures(record), Row.of(record.samples[0])
    assert [figures.value(row, Arm(build, 4)) for build in "ab"] == pytest.approx([1500, 3000])


def test_a_third_build_that_always_gave_up_changes_no_rate_of_the_others():
    record = run(timed("hot", [2.0] * 5, 4, rate=1500), builds="abc")
    record.samples += [replace(each, build="c") for each in record.samples if each.build == "b"]
    for each in record.samples:
        each.workers_started = 4
        if each.build == "c" or each.round == 4:
            each.values, each.remark = {"rate": 28_000}, "suspended"
    figures, row = Figures(record), Row.of(record.samples[0])
    rates = [figures.value(row, Arm(build, 4)) for build in "abc"]
    assert rates == pytest.approx([1500, 3000, 28_000])
