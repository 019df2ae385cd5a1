"""The examples in the manual."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import pytest_parallel_apply
from pytest_parallel_apply.plugin import plan
from pytest_parallel_apply.plugin.options import OPTIONS
from pytest_parallel_apply.workloads import catalog

ROOT = Path(__file__).parents[2]
MANUAL = "\n".join(
    page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
)


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.usefixtures("no_valgrind")
def test_the_python_runs(run, pytester):
    for n, block in enumerate(blocks("python")):
        pytester.makepyfile(**{f"test_block{n}": block})
    # One round can neither pass nor fail a gate, so only a broken example is red.
    short = ["--pa-rounds=1", "--pa-transactions=8"]
    result = run("--pa-bin=pg18", *short, status=5)
    files = {test.test.partition("::")[0] for test in result.record.tests}
    assert len(files) == len(blocks("python")) > 3


@pytest.mark.parametrize(
    "command", re.findall(r"^pytest (--pa-.*)", MANUAL, re.MULTILINE), ids=lambda text: text[-40:]
)
def test_each_command_is_accepted_and_selects_tests(pytester, pg18, monkeypatch, command):
    """With a release in place of each build, and whatever room a full-size run would need."""
    monkeypatch.setattr(plan.workspace, "choose_place", lambda *_: pytester.path)
    (ini,) = [block for block in blocks("ini") if block.startswith("[pytest]")]
    pytester.makeini(ini)
    command = re.sub(r"/builds/\w+|/usr/local/pgsql/bin", lambda _: shlex.quote(str(pg18)), command)
    words = shlex.split(command, comments=True)
    assert pytester.runpytest_inprocess("-p", "no:benchmark", "--collect-only", *words).ret == 0


def test_the_options_page_has_every_option():
    page = (ROOT / "docs/options.md").read_text()
    assert set(re.findall(r"^\| `(--pa-[a-z-]+)", page, re.MULTILINE)) == {o.flag for o in OPTIONS}


def test_the_workloads_page_has_the_whole_catalog():
    page = (ROOT / "docs/workloads.md").read_text()
    rows = re.findall(r"^\| `(\w+\d)` \| (.*) \|$", page, re.MULTILINE)
    assert rows == [(workload.name, workload._feature) for workload in catalog.catalog()]


def test_the_recipe_for_a_built_in_workload(run, pytester):
    """One file and one line, in a copy of the package that `python -m pytest` finds first."""
    (source,), (line,) = blocks("py"), re.findall("add the line `(.*?)`", MANUAL)
    package = pytester.path / "pytest_parallel_apply"
    shutil.copytree(Path(pytest_parallel_apply.__file__).parent, package)
    (package / "workloads/builtin/key_change.py").write_text(source)
    table = package / "workloads/catalog.py"
    table.write_text(table.read_text().replace("_CATALOG = (\n", f"_CATALOG = (\n    {line}"))
    options = ["--pa-workloads=key*", "--pa-workers=0", "--pa-rounds=1", "--pa-transactions=8"]
    (sample,) = run("--pa-bin=pg18", *options, status=5, own_process=True).record.samples
    assert (sample.workload, sample.transactions) == ("key_change100", 8)
