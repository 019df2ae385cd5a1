"""Names, the covering, shrinking and export, without a server."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_parallel_apply import Folder
from pytest_parallel_apply.cli import main
from pytest_parallel_apply.errors import UsageError
from pytest_parallel_apply.settings.model import PROFILES
from pytest_parallel_apply.survey import stream
from pytest_parallel_apply.workloads import catalog
from pytest_parallel_apply.workloads.composed import covering, naming, shrinking
from pytest_parallel_apply.workloads.composed.feature import EFFECTS, FEATURES, Feature
from pytest_parallel_apply.workloads.recipe import Recipe

QUICK = PROFILES["quick"]
NEWEST = max(feature.oldest_version for feature in FEATURES.values())
DEFAULT_SET = covering.default_set(lambda version, _: version <= NEWEST)


def possible(*names):
    try:
        return bool(naming.parse("+".join(names)))
    except UsageError:
        return False


def uncovered(major):
    known = [n for n, f in FEATURES.items() if f.paired and f.oldest_version <= major]
    rows = [
        workload.parts for workload in covering.default_set(lambda version, _: version <= major)
    ]
    pairs = (pair for pair in combinations(known, 2) if possible(*pair))
    return [(a, b) for a, b in pairs if not any(a in row and b in row for row in rows)]


@pytest.mark.parametrize("major", [15, 16, 18, NEWEST])
def test_the_default_set_covers_every_valid_pair_that_a_version_has(major):
    assert uncovered(major) == []
    needs = (
        Recipe(workload, QUICK).needs
        for workload in covering.default_set(lambda version, _: version <= major)
    )
    assert max(each.oldest_version for each in needs) <= major


def test_the_saved_covering_is_whole_and_takes_few_streams():
    assert covering.more_rows(covering._pinned()) == []
    recipes = [
        Recipe(workload, QUICK)
        for workload in covering.default_set(lambda version, _: version <= NEWEST)
    ]
    assert len(stream.streams(recipes, lambda _: ["a"], QUICK, lanes=1)) <= 10


@pytest.mark.soak
def test_a_new_feature_meets_all_the_others_and_no_name_changes(monkeypatch):
    before = {
        workload.name
        for workload in covering.default_set(lambda version, _: version <= NEWEST)
        if "crowded" not in workload.parts
    }
    monkeypatch.setitem(FEATURES, "novel", Feature("with something new"))
    monkeypatch.setitem(EFFECTS, "novel", lambda design, size: None)
    monkeypatch.setattr(covering, "valid_pairs", covering.valid_pairs.__wrapped__)
    assert uncovered(NEWEST) == []
    assert before < {
        workload.name for workload in covering.default_set(lambda version, _: version <= NEWEST)
    }


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("update+taost", "there is no feature 'taost'; did you mean toast"),
        ("update+", "a part is empty"),
        ("update+toast+toast8", "toast is named twice"),
        ("update5+toast", "update takes no size"),
        ("update+rows0", "the size of rows"),
        ("update+delete", "update cannot go with delete: a workload has only one of"),
        ("row_filter+all_tables", "only a table that a publication lists"),
        ("insert+identity_full", "identity_full needs update or .*: no other change looks"),
        ("subscriber_partitioned+via_root", "via_root needs partitioned or"),
        ("tables2000+partitioned2000", "over 10,000 tables"),
    ],
)
def test_a_bad_name_is_told_which_part_and_why(name, words):
    with pytest.raises(UsageError, match=words):
        catalog.parse(name)


def test_a_name_stays_as_it_was_written_and_gets_what_it_needs():
    workload = catalog.parse("Via_Root + TOAST8")
    assert workload.name == "via_root+toast8"
    assert naming.spell(workload.parts) == "insert+toast8+partitioned+via_root"
    assert catalog.parse("truncate").name == "truncate10"
    assert catalog.parse(naming.spell({"truncate": 0})).rows_per_transaction == 1


@given(st.data())
def test_shrinking_ends_with_just_the_features_that_matter(data):
    start = data.draw(st.sampled_from(DEFAULT_SET)).parts
    causes = data.draw(st.lists(st.sets(st.sampled_from(list(start))), min_size=1, max_size=2))

    def shows(parts):
        return any(cause <= parts.keys() for cause in causes)

    alike = [w.parts for w in DEFAULT_SET if shows(w.parts)][:3]
    found = shrinking.fewest(start, alike, lambda every: list(map(shows, every)))
    assert shows(found)
    assert not naming.objection(found)
    smaller = (naming.without(found, [name]) for name in found)
    assert not any(shows(each) for each in smaller if each != found)


def test_every_built_in_workload_is_written_as_a_folder_that_opens(tmp_path, capsys):
    for workload in catalog.select("all", QUICK):
        assert main(["workloads", workload.name, f"--out={tmp_path / workload.name}"]) == 0
        ours, written = (Recipe(w, QUICK) for w in (workload, Folder(tmp_path / workload.name)))
        keys = ("description", "publications", "subscription", "publisher_settings", "check")
        assert [getattr(ours, key) for key in keys] == [getattr(written, key) for key in keys]
        assert ours.has_rows_for_each_transaction == written.has_rows_for_each_transaction


def test_writing_a_workload_overwrites_nothing(tmp_path, capsys):
    assert [main(["workloads", "update+toast", f"--out={tmp_path}"]) for _ in range(2)] == [0, 0]
    before = (tmp_path / "schema.sql").read_text()
    assert main(["workloads", "delete+wide", f"--out={tmp_path}"]) == 4
    assert "already holds" in capsys.readouterr().err
    assert (tmp_path / "schema.sql").read_text() == before
    assert main(["workloads", f"--out={tmp_path}"]) == 4
