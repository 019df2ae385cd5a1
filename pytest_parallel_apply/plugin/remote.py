"""An xdist worker on another machine has neither the ini file, the workloads nor `--pa-out`."""

import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ..reach.changes import Changes
from ..settings.model import Settings

_SETTINGS, _FOLDERS, _OUTPUT = "pa_settings", "pa_folders", "pa_output"
_CHANGES = "pa_changes"
_Files = dict[str, bytes]


def _packed(folder: Path) -> _Files:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def _unpack(files: _Files, folder: Path) -> None:
    """Several workers add to one log."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("ab" if name.endswith(".log") else "wb") as file:
            file.write(data)


class Controller:
    def __init__(self, settings: Settings, changes: dict[str, Changes]) -> None:
        self._settings, self._changes = settings, changes

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SETTINGS] = pickle.dumps(self._settings)
        spec = node.gateway.spec
        node.workerinput[_CHANGES] = pickle.dumps(self._changes)
        if not spec.popen or spec.python or spec.chdir:
            folders = filter(os.path.isabs, self._settings.workloads)
            node.workerinput[_FOLDERS] = {folder: _packed(Path(folder)) for folder in folders}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if self._settings.out:
            _unpack(getattr(node, "workeroutput", {}).get(_OUTPUT, {}), self._settings.out)


def received_settings(config: pytest.Config) -> Settings | None:
    """In a worker, the controller's, with folders of this machine in place of its folders."""
    given = getattr(config, "workerinput", {})
    if _SETTINGS not in given:
        return None
    settings: Settings = pickle.loads(given[_SETTINGS])
    if _FOLDERS not in given:
        return settings
    scratch = tempfile.TemporaryDirectory()
    config.add_cleanup(scratch.cleanup)
    places = {}
    for number, (folder, files) in enumerate(given[_FOLDERS].items()):
        places[folder] = str(Path(scratch.name, str(number), Path(folder).name))
        _unpack(files, Path(places[folder]))
    out = Path(scratch.name, "out")
    out.mkdir()
    workloads = tuple(places.get(word, word) for word in settings.workloads)
    return replace(settings, workloads=workloads, out=settings.out and out)


def received_changes(config: pytest.Config) -> dict[str, Changes] | None:
    given = getattr(config, "workerinput", {})
    return pickle.loads(given[_CHANGES]) if _CHANGES in given else None


def send_output(config: Any, settings: Settings) -> None:
    if settings.out and _FOLDERS in getattr(config, "workerinput", {}):
        config.workeroutput[_OUTPUT] = _packed(settings.out)
