import pytest

from pytest_parallel_apply import Folder
from pytest_parallel_apply.errors import WorkloadError
from pytest_parallel_apply.settings.model import PROFILES
from pytest_parallel_apply.workloads import catalog, folder
from pytest_parallel_apply.workloads.recipe import Recipe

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
        (lambda p: (p / "write.sql").touch(), r"rename it to write.pgbench or list it under"),
        (lambda p: (p / "workload.tom").touch(), "did you mean workload.toml"),
        (
            lambda p: (p / "schema.sql").write_text("CREATE DATABASE d;\n\\connect d\n"),
            "schema.sql makes a database .* without --create",
        ),
        (lambda p: (p / "load.sql").write_bytes(b"caf\xe9"), "load.sql is not UTF-8"),
        (lambda p: (p / "load.sql").write_bytes(b" " * 2000), "load.sql is larger than the limit"),
    ],
)
def test_a_bad_folder_names_the_cause(path, spoil, message, monkeypatch):
    monkeypatch.setattr(folder, "MAX_FILE_BYTES", 1000)
    spoil(path)
    with pytest.raises(WorkloadError, match=message):
        Folder(path)


def recipe(path):
    return Recipe(Folder(path), PROFILES["quick"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("client = 4", "client: unknown key; did you mean clients"),
        ("clients = 0", "clients: Expected `int` >= 1"),
        ('clients = "4"', "clients: Expected `int"),
        ('protocol = "fast"', "protocol: .* not simple, extended or prepared"),
        ('publications = "p"', "publications: Expected `array`"),
        ('[scripts]\n"b.sql" = 1', "scripts.b.sql: no such file"),
        ("[scripts]\na.pgbench = 1", "scripts.a: a file name with a dot needs quotes"),
        ('[scripts]\n"a.pgbench" = -1', "scripts.a.pgbench: Expected `int` >= 0"),
        ('[scripts]\n"a.pgbench" = 0', "scripts: every weight is 0"),
        ("[variables]\nn = [1]", "variables.n: Expected"),
        ("[variables]\npa_first = 1", "variables.pa_first: not a name"),
        ('[variables]\nprotocol = "simple"', "variables.protocol: this key belongs above"),
        ("[variable]\nn = 1", "variable: unknown key; did you mean variables"),
        ("clients 4", "line 1"),
    ],
)
def test_a_mistake_in_workload_toml_names_the_key(path, text, message):
    (path / "workload.toml").write_text(text)
    with pytest.raises(WorkloadError, match=f"workload.toml: .*{message}"):
        Folder(path)


def test_weights_come_from_file_names_and_from_workload_toml(path):
    for name in ("often@9.pgbench", "pay.sql"):
        (path / name).write_text("SELECT 1;")
    (path / "workload.toml").write_text('[scripts]\r\n"pay.sql" = 43', encoding="utf-8-sig")
    weights = {name.rpartition("/")[2]: w for name, (_, w) in recipe(path).scripts.items()}
    assert weights == {"pay.sql": 43, "a.pgbench": 1, "often@9.pgbench": 9}


@pytest.mark.parametrize(
    ("script", "unset"),
    [
        ("\\set b random(1, :scale)\nSELECT :b, :width;", ["scale", "width"]),
        ("SELECT '12:ab'::text, a[1:n], :client_id; -- :no", []),
        ("SELECT 1 AS one \\gset\nSELECT :one;", []),
    ],
)
def test_variables_that_nothing_sets_are_found(path, script, unset):
    (path / "a.pgbench").write_text(script)
    assert list(recipe(path).unset_variables()) == unset
    (path / "workload.toml").write_text("[variables]\nscale = 50\nwidth = 1")
    assert not recipe(path).unset_variables()


def test_a_folder_keeps_a_name_that_the_catalog_has_too(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    path.rename("truncate10")
    assert isinstance(catalog.parse("truncate10"), Folder)
    assert catalog.parse("truncate11").name == "truncate11"


def test_a_script_may_be_named_by_a_path(path):
    (path / "a.sql").write_text("SELECT 1")
    (path / "workload.toml").write_text('[scripts]\n"./a.sql" = 2\n"./a.pgbench" = 3')
    assert [weight for _, weight in recipe(path).scripts.values()] == [2, 3]


def test_a_weight_of_zero_in_a_files_name_is_that_files_fault(path):
    (path / "a.pgbench").rename(path / "order@0.pgbench")
    with pytest.raises(WorkloadError, match=r"order@0\.pgbench: its name gives it the weight 0"):
        recipe(path)
