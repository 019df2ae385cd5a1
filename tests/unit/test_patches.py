"""Patches in the forms that people have, made here by git and diff."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_parallel_apply.errors import UsageError
from pytest_parallel_apply.reach import c_text, patches

OLD = [f"line {n}" for n in range(1, 41)]
FIRST = [*OLD[:5], "one", "two", "three", *OLD[5:30], *OLD[32:]]
SECOND = ["top", *FIRST[:6], "2", *FIRST[7:]]


def text(lines):
    return "".join(f"{line}\n" for line in lines)


def added(files):
    return {name: {n: each.known[n] for n in each.added} for name, each in files.items()}


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    """Two commits. The second renames the file, and changes a line of the first."""
    tree = tmp_path_factory.mktemp("tree")

    def git(*words):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        return subprocess.run(
            ["git", *who, *map(str, words)], cwd=tree, check=True, capture_output=True
        ).stdout

    git("init")
    (tree / "src").mkdir()
    for name, lines in (("a.c", OLD), ("a.c", FIRST), ("b.c", SECOND)):
        (tree / "src/a.c").unlink(missing_ok=True)
        (tree / "src" / name).write_text(text(lines))
        git("add", "-A")
        git("commit", "-m", "A change\n\n- a list\n  indented\n+ more\n--- and a rule")
    return git


WHOLE = {"src/b.c": {1: "top", 7: "one", 8: "2", 9: "three"}}


@pytest.mark.parametrize(
    "command",
    [
        ("diff", "HEAD~2"),
        ("diff", "--src-prefix=/my/pg.orig/", "--dst-prefix=pg/", "HEAD~2"),
        ("diff", "--no-prefix", "-U0", "HEAD~2"),
        ("format-patch", "--stdout", "HEAD~2"),
        ("log", "-p", "--reverse", "HEAD~2.."),
    ],
)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_every_form_gives_the_same_lines(git, tmp_path, command, ending):
    (tmp_path / "p").write_bytes(git(*command).replace(b"\n", ending))
    files = patches.read([tmp_path / "p"])
    assert added(files) == WHOLE
    assert files["src/b.c"].found_in(SECOND) == files["src/b.c"]
    assert {n: t for n, t in files["src/b.c"].removed.items() if t} == {35: ["line 31", "line 32"]}


def test_a_folder_is_read_in_order_and_the_wrong_order_is_refused(git, tmp_path):
    git("format-patch", "--cover-letter", "-v9", "--start-number=9", "-o", tmp_path, "HEAD~2")
    assert added(patches.read([tmp_path])) == WHOLE
    first = next(tmp_path.glob("*0009*"))
    with pytest.raises(UsageError, match="does not follow the patches before it"):
        patches.read([first, first])


def test_a_pure_rename_keeps_the_earlier_lines(tmp_path):
    first = "--- a/x.c\n+++ b/x.c\n@@ -1 +1,2 @@\n a\n+b\n"
    rename = "diff --git a/x.c b/y.c\nsimilarity index 100%\nrename from x.c\nrename to y.c\n"
    for name, content in (("1.patch", first), ("2.patch", rename)):
        (tmp_path / name).write_text(content)
    assert added(patches.read([tmp_path])) == {"y.c": {2: "b"}}


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 2), st.integers(0, 2)), max_size=6),
    st.sampled_from(["-u", "-c", "-U0"]),
)
def test_after_any_series_the_added_lines_are_the_files_new_ones(tmp_path_factory, edits, style):
    folder, lines = tmp_path_factory.mktemp("series"), list(OLD)
    for name in "ab":
        (folder / name).mkdir()
    for number, (place, fewer, more) in enumerate(edits):
        (folder / "a/x.c").write_text(text(lines))
        lines[place : place + fewer] = [f"new {number} {n}" for n in range(more)]
        (folder / "b/x.c").write_text(text(lines))
        made = subprocess.run(["diff", style, "a/x.c", "b/x.c"], cwd=folder, capture_output=True)
        (folder / f"{number}.diff").write_bytes(made.stdout)
    found = added(patches.read(sorted(folder.glob("*.diff")))).get("x.c", {})
    assert found == {n: line for n, line in enumerate(lines, 1) if line.startswith("new")}


@pytest.mark.parametrize(
    ("content", "words"), [(b"hello\n", "holds no patch"), ("--- a\n".encode("utf-16"), "UTF-8")]
)
def test_what_is_no_patch_is_refused(tmp_path, content, words):
    (tmp_path / "p").write_bytes(content)
    with pytest.raises(UsageError, match=words):
        patches.read([tmp_path / "p"])


def test_lines_that_only_raise_an_error():
    lines = ["if (x)", "\tereport(ERROR,", '\t\terrmsg("a ( b"));', "f();", 'elog(LOG, "x");']
    assert c_text.raising(dict(enumerate(lines, 1))) == {2, 3}


HUNK = "--- a/src/a.c\n+++ b/src/a.c\n@@ -1,4 +1,5 @@\n one\n \n+new\n two\n three\n"


def test_a_blank_line_of_context_that_lost_its_space_is_read(tmp_path):
    (tmp_path / "p.diff").write_text(HUNK.replace("\n \n", "\n\n"))
    assert added(patches.read([tmp_path / "p.diff"])) == {"src/a.c": {3: "new"}}


def test_a_patch_that_is_cut_off_is_refused(tmp_path):
    (tmp_path / "p.diff").write_text(HUNK.partition("+new")[0])
    with pytest.raises(UsageError, match="is cut off or damaged: its hunk @@ -1,4 \\+1,5 @@"):
        patches.read([tmp_path / "p.diff"])


def test_the_condition_of_a_line_is_the_nearest_if_around_it():
    lines = ["\tif (a)", "\t{", "\t\tx = 1;", "\t}", "\tAssert(a &&", "\t\t   b);", "\ty = 2;"]
    numbered = dict(enumerate(lines, 1))
    assert [c_text.condition_of(number, numbered) for number in (3, 7)] == [1, None]
    assert c_text.assertions(numbered) == {5, 6}
