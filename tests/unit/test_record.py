import json
import lzma
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_parallel_apply import record
from pytest_parallel_apply.errors import RecordError
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.record import Record, Sample, dumps, loads
from pytest_parallel_apply.report import html

FORMAT_1 = Path(__file__).parents[1] / "data" / "results-format-1.json"

samples = st.builds(
    Sample,
    build=st.text(),
    workload=st.text(),
    workers=st.integers(0, 256),
    round=st.integers(1, 200),
    seconds=st.floats(1e-6, 1e6),
    transactions=st.integers(1, 10**8),
)


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_1.with_name("results-format-1-metrics.json")])
def test_format_1_opens_whole_and_keeps_its_verdicts(path):
    """The files are what releases saved. Never write them again."""
    opened = record.load(path)
    assert all([opened.gates, opened.samples, opened.attributions, opened.oracles])
    assert holds(json.loads(dumps(opened)), json.loads(path.read_text()))
    assert [g.verdict for g in judge(opened).gates] == [g.verdict for g in opened.gates]


def test_a_saved_survey_opens_whole_and_is_judged_by_its_differences():
    """v23 against v28, as a150bfa saved it, but for its paths and the name of its machine."""
    text = lzma.decompress(FORMAT_1.with_name("results-format-1-survey.json.xz").read_bytes())
    opened = loads(text)
    assert holds(json.loads(dumps(opened)), json.loads(text))
    assert any(each.side == "better" for each in judge(opened).findings)
    assert "v28" in html.render(opened)


@given(st.lists(samples, max_size=4))
def test_round_trip(some):
    assert loads(dumps(Record(samples=some))) == Record(samples=some)


@given(st.integers(0, 20_000))
def test_a_file_cut_anywhere_says_so(length):
    with pytest.raises(RecordError, match="is cut off"):
        loads(FORMAT_1.read_bytes()[:length])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"<html>", "is not JSON"),
        (b"\xff\xfe", "is not JSON"),
        (b"[]", "not a results file"),
        (b'{"benchmarks": []}', "not a results file"),
        (b'{"format": 2}', "format 2, newer .* upgrade"),
        (b'{"format": 1, "gates": [{}], "samples": []}', r"damaged: .*gates\[0\]"),
    ],
)
def test_other_files_name_the_cause(text, message):
    with pytest.raises(RecordError, match=message):
        loads(text)


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(record.files, "MAX_BYTES", 100)
    with pytest.raises(RecordError, match="larger than the limit"):
        record.load(FORMAT_1)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "results.json"
    path.write_text("old")

    def half(self, data):
        self.write_text("ne")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(OSError, match="No space"):
        record.write_atomically(path, b"new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("results.json", "old")]
