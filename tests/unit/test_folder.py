import pytest

from pytest_parallel_apply import Folder
from pytest_parallel_apply.errors import WorkloadError
from pytest_parallel_apply.workloads import folder

SCHEMA = "-- café\nCREATE TABLE t (n int);\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "schema.sql").write_text(SCHEMA, encoding="utf-8")
    (tmp_path / "a.pgbench").write_text("INSERT INTO t VALUES (1);")
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_read_the_same_however_they_were_saved(path, encoding, newline):
    (path / "schema.sql").write_text(SCHEMA, encoding=encoding, newline=newline)
    (path / "._a.pgbench").write_bytes(b"\0\5")
    assert Folder(path).schema() == SCHEMA
    assert list(Folder(path).scripts()) == ["a.pgbench"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: (p / "schema.sql").unlink(), "has no schema.sql"),
        (lambda p: (p / "a.pgbench").unlink(), r"has 0 \*.pgbench files"),
        (lambda p: (p / "subcriber.sql").touch(), "did you mean subscriber.sql"),
        (lambda p: (p / "load.sql").write_bytes(b"caf\xe9"), "load.sql is not UTF-8"),
        (lambda p: (p / "load.sql").write_bytes(b" " * 2000), "load.sql is larger than the limit"),
    ],
)
def test_a_bad_folder_names_the_cause(path, spoil, message, monkeypatch):
    monkeypatch.setattr(folder, "MAX_FILE_BYTES", 1000)
    spoil(path)
    with pytest.raises(WorkloadError, match=message):
        Folder(path)
