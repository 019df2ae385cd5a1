"""The examples in the manual."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_parallel_apply
from pytest_parallel_apply.plugin import plan

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
INSTALL, TEST = re.findall(r"^python3 -m venv.*", MANUAL, re.MULTILINE)


def blocks(language, text=MANUAL):
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def commands(text):
    lines = (line for block in blocks("sh", text) for line in block.splitlines())
    return [line for line in lines if not line.startswith("#") and line not in (INSTALL, TEST)]


@pytest.mark.soak
def test_the_python_runs(run, pytester):
    for n, block in enumerate(blocks("python")):
        pytester.makepyfile(**{f"test_block{n}": block})
    # One round can neither pass nor fail a gate, so only a broken example is red.
    short = ["--pa-rounds=1", "--pa-transactions=8"]
    result = run("--pa-bin=pg18", *short, status=5)
    files = {test.test.partition("::")[0] for test in result.record.tests}
    assert len(files) == len(blocks("python")) > 1


def test_each_pytest_command_is_accepted_and_selects_tests(pytester, pg18, monkeypatch):
    """With a release in place of each build, and whatever room a full-size run would need."""
    monkeypatch.setattr(plan.workspace, "choose_place", lambda *_: pytester.path)
    pytester.makeini(*blocks("ini"))
    pytester.makefile(".toml", known=blocks("toml", (ROOT / "docs/ci.md").read_text())[0])
    for command in commands(MANUAL):
        if re.match(r"pytest (?!.*(mine|pg17\.))", command):
            words = shlex.split(re.sub(r"/builds/\w+", str(pg18), command), comments=True)[1:]
            assert not pytester.runpytest_inprocess("-p", "no:benchmark", "--co", *words).ret


@pytest.mark.soak
def test_every_command_runs_as_it_is_written(open_folder, pg18, as_user):
    """In the manual's order, with a release for each build. A whole run is cut down to a cell."""
    (open_folder / "examples").symlink_to(ROOT / "examples")
    (open_folder / "builds").mkdir()
    for name in set(re.findall(r"/builds/(\w+)", MANUAL)):
        (open_folder / "builds" / name).symlink_to(pg18)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    pages = sorted(PAGES, key=lambda page: page.name != "reviewing.md")
    for command in (each for page in pages for each in commands(page.read_text())):
        short = ["--pa-seed=7", "--pa-drain-time=0.05"]
        short += ["--pa-rounds=2"] * ("calibrate" not in command)
        short += ["-k", "hot10"] * ("--pa-workloads" not in command)
        short += ["--pa-workers=0"] * ("--pa-workers" not in command and "copy" not in command)
        env = os.environ | {"PATH": path, "PYTEST_ADDOPTS": shlex.join(short)}
        user = as_user if command.startswith("sh ") else {}
        line = command.replace("/builds/", f"{open_folder}/builds/")
        done = subprocess.run(
            line, shell=True, cwd=open_folder, env=env, capture_output=True, text=True, **user
        )
        judged = command.startswith("pytest ") or re.search("judge|merge", command)
        undecided = (125 if "--bisect" in command else 5,) if judged else ()
        assert done.returncode in (0, *undecided), f"{command}\n{done.stdout}\n{done.stderr}"


@pytest.mark.soak
def test_the_readmes_first_command_runs_in_a_copy(open_folder):
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, open_folder)
    shutil.copytree(ROOT / "pytest_parallel_apply", open_folder / "pytest_parallel_apply")
    env = os.environ | {"PYTEST_ADDOPTS": "-k fk"}
    subprocess.run(INSTALL, shell=True, cwd=open_folder, env=env, check=True)


def test_the_readmes_test_command_is_the_one_that_runs_this():
    assert TEST in (ROOT / ".ci/run").read_text().splitlines()


def test_the_reference_is_what_the_source_gives(tmp_path):
    """To mend it, run `python docs/reference.py`."""
    runpy.run_path(shutil.copy(ROOT / "docs/reference.py", tmp_path), run_name="__main__")
    assert (tmp_path / "reference.md").read_text() == (ROOT / "docs/reference.md").read_text()


def test_every_link_and_every_benchmark_exists():
    for page in PAGES:
        for file, anchor in re.findall(r"]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert target.exists()
            assert not anchor or anchor in slugs, f"{page.name}: {anchor}"
    for script, part in re.findall(r"`(\w+\.py) ?(\w*)`", (ROOT / "docs/figures.md").read_text()):
        assert (f"def {part}(" if part else "main(") in (ROOT / "benchmarks" / script).read_text()


@pytest.mark.soak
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
