"""Which code differs and ran, in small programs that are compiled here."""

import itertools
import subprocess

import pytest

from pytest_parallel_apply.judging.status import exit_status
from pytest_parallel_apply.postgres import valgrind
from pytest_parallel_apply.postgres.runner import Runner
from pytest_parallel_apply.reach import comparing, patches
from pytest_parallel_apply.record import BuildFacts, Outcome, Record, dumps, loads
from pytest_parallel_apply.record.merging import absorb, merged
from pytest_parallel_apply.report import html
from pytest_parallel_apply.report.summary import summarised

OLD = """#include <stdio.h>
#define ERROR 21
#define elog(level, text) errfinish(text, __LINE__, __func__)
#define APART __attribute__((noinline, noipa))
volatile int sink;
APART void errfinish(const char *text, int line, const char *function)
{
\tprintf("%s %d %s", text, line, function);
}
static inline void small(int n)
{
\tsink = n;
}
APART void used(int n)
{
\tsmall(n);
\t/* more */
\tsink += 1;
}
APART void unused(int n)
{
\tsink = 7 * n;
}
APART void moved(int n)
{
\tif (n > 9)
\t\telog(ERROR, "too many");
\tputs("fine");
}
int main(int count, char **words)
{
\tused(count);
\tmoved(count);
\treturn 0;
}
"""
IN_USED = OLD.replace(
    "\tsink = n;\n",
    '\tsink = n;\n\tsink = n + 2;\n\tif (n > 5)\n\t\tputs("never");\n'
    '\tif (n > 6)\n\t\telog(ERROR, "no");\n',
)
IN_UNUSED = OLD.replace("7 * n", "9 * n + 1")
BOTH = IN_USED.replace("7 * n", "9 * n + 1")


@pytest.fixture
def build(tmp_path, monkeypatch):
    numbers = itertools.count()

    def build(source, *flags):
        folder = tmp_path / str(next(numbers))
        (folder / "src").mkdir(parents=True)
        (folder / "src/x.c").write_text(source)
        subprocess.run(["cc", "-O2", "-g1", "src/x.c", "-o", "x", *flags], cwd=folder, check=True)
        return {"x": folder / "x"}

    return build


@pytest.fixture
def diff(tmp_path):
    def diff(old, new, name="src/x.c"):
        for side, text in (("a", old), ("b", new)):
            (tmp_path / side / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / side / name).write_text(text)
        made = subprocess.run(
            ["diff", "-u", f"a/{name}", f"b/{name}"], cwd=tmp_path, capture_output=True
        )
        (tmp_path / "p").write_bytes(made.stdout)
        return patches.read([tmp_path / "p"])

    return diff


def after_a_run(changes, programs=None, **keys):
    builds = [BuildFacts(label=label, version="18") for label in "ab"]
    record = Record(builds=builds, tests=[Outcome("t", "passed")], **keys)
    absorb(record, changes.before_any_run())
    if programs:
        program = valgrind.find(Runner.create(None, ()))
        folder = programs["x"].parent
        wrapper = valgrind.wrapper(program, folder, addresses=changes.by_address)
        subprocess.run([*wrapper, programs["x"]], check=True, capture_output=True)
        (profile,) = folder.glob("[0-9]*")
        absorb(record, changes.after("<w>", changes.ran(profile.read_text()), 0.5))
    return loads(dumps(record))


def told(record):
    return " ".join(summarised(record).paragraphs)


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie"), ("-shared", "-fPIC")])
def test_changed_functions_are_found_and_none_that_only_moved(build, flags):
    changes = comparing.between("b", build(OLD, *flags), build(BOTH, *flags))
    assert {target.place.function for target in changes.targets} == {"used", "unused"}


def test_another_field_of_a_global_is_a_change(build):
    source = OLD + "struct {long a, b, c;} pair;\nlong field(void) { return pair.FIELD; }\n"
    changes = comparing.between("b", *(build(source.replace("FIELD", f)) for f in "bc"))
    assert [target.place.function for target in changes.targets] == ["field"]


def test_by_function(build):
    new = build(BOTH)
    record = after_a_run(comparing.between("b", build(OLD), new), new, min_reach=0.5)
    assert {p.function: p.workloads for p in record.reach["b"]} == {"used": ["<w>"], "unused": []}
    assert "Of b's 2 changed functions, 1 ran: used." in told(record)
    assert "the tests did not reach unused." in told(record)
    assert told(record).endswith("Coverage was recorded in 1 workload (none with workers).")
    assert exit_status(record) == 0
    record.min_reach = 0.51
    assert exit_status(merged([record, record])) == 5


def test_by_line_also_where_code_is_inlined(build, diff):
    new = build(BOTH)
    record = after_a_run(comparing.between("b", build(OLD), new, diff(OLD, BOTH)), new)
    assert [(p.function, p.lines, bool(p.workloads), p.only_raises) for p in record.reach["b"]] == [
        ("small", [13, 14], True, False),
        ("small", [15, 16], False, False),
        ("small", [17], False, True),
        ("unused", [27], False, False),
    ]
    page = html.render(record)
    assert '<tr class="missed"' in page
    assert "&lt;w&gt;" in page
    assert "<w>" not in page


def test_an_offset_is_found_in_the_source_and_without_that_is_a_mismatch(build, diff):
    old, new = build(OLD), build(BOTH)
    patch = diff("\n" + OLD, "\n" + BOTH)
    assert comparing.between("b", old, new, patch).targets[-1].place.lines == [27]
    (new["x"].parent / "src/x.c").unlink()
    assert comparing.between("b", old, new, diff(OLD, BOTH)).targets[-1].place.lines == [27]
    patch = diff("\t/* a */\n" * 9 + OLD, "\t/* a */\n" * 8 + "\t/* b */\n" + BOTH)
    assert "does not match it at line" in comparing.between("b", old, new, patch).facts.patch_unused


def test_a_pass_that_ran_none_of_the_change_says_so_first(build):
    new = build(IN_UNUSED)
    record = after_a_run(comparing.between("b", build(OLD), new), new)
    assert told(record).startswith("In b, none of the changed code ran")
    assert summarised(record).headline == "Passed, but none of the changed code ran"


def test_the_same_code_is_called_that_first_unless_the_settings_differ(build):
    changes = comparing.between("b", build(OLD), build("\n\n" + OLD.replace('"fine', '"good')))
    record = after_a_run(changes)
    assert told(record).startswith("a and b have the same code, and differ in a constant in")
    assert exit_status(after_a_run(changes, min_reach=0)) == 5
    record = after_a_run(comparing.between("b", build(OLD), build(OLD)))
    assert told(record).startswith("a and b have the same code")
    record.builds[1].subscription = {"binary": "on"}
    assert "same code" not in told(record)


def test_a_stripped_build_gets_no_function_name(build):
    record = after_a_run(comparing.between("b", build(OLD), build(BOTH, "-s")), min_reach=0)
    assert "differs between a and b: b's x is stripped of its symbols" in told(record)
    assert (record.reach["b"], exit_status(record)) == ([], 5)


@pytest.mark.parametrize(
    ("patch", "flags", "words"),
    [
        ((OLD, OLD), (), "the patch is empty"),
        ((OLD, OLD.replace('"fine', '"good')), (), "does not match it at line 25 of src/x.c"),
        ((OLD, BOTH, "src/backend/replication/y.c"), (), "not built from src/backend/repl"),
        ((OLD, BOTH, "doc/x.sgml"), (), "no line with code"),
        ((OLD, BOTH), ("-g0",), "build it with -g1"),
    ],
)
def test_a_patch_that_cannot_be_followed_is_said_to_be_that(build, diff, patch, flags, words):
    new = build(BOTH, *flags)
    changes = comparing.between("b", build(OLD), new, diff(*patch))
    record = after_a_run(changes, new, min_reach=0.1)
    assert words in told(record)
    assert "2 changed functions, 1 ran" in told(record)
    assert exit_status(record) == 5


@pytest.mark.parametrize(
    ("before", "after"),
    [("int limit = 5;", "int limit = 6;"), ("const int limit = 5;", "const int limit = 6;")],
)
def test_nothing_is_left_out_where_data_differs(build, before, after):
    """A default setting is such a variable: no function changes with it."""
    old = build(f"{OLD}{before}\n")
    assert comparing.between("b", old, build(f"{IN_UNUSED}{before}\n")).misses({"main", "used"})
    for code in (OLD, IN_UNUSED):
        assert not comparing.between("b", old, build(f"{code}{after}\n")).misses({"main", "used"})
