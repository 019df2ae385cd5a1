"""What a reader of the mail does with it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ONCE = ["--pa-workers=0", "--pa-rounds=1", "--pa-transactions=8"]
WARNS = """
CREATE FUNCTION warn() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('plant.a_setting_with_a_long_name', true) = 'it''s on' THEN
        RAISE WARNING 'planted';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER warn BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION warn();
ALTER TABLE t ENABLE REPLICA TRIGGER warn;
"""


@pytest.mark.soak
def test_its_commands_and_its_sql_run_as_they_are_pasted(run, folder, open_folder, as_user):
    defect = "--pa-set=bad:sub.plant.a_setting_with_a_long_name=it's on"
    builds = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18", defect]
    run(*builds, folder(subscriber_sql=WARNS), *ONCE, f"--pa-out={open_folder}", status=1)
    mail = (open_folder / "mail.txt").read_text()
    good, bad, whole = re.findall(r"^    (?:sh|pytest) (?:.*\\\n)*.*", mail, re.MULTILINE)
    here = {"cwd": open_folder / "attachments/planted", "shell": True, "text": True}
    assert "warnings: 0" in subprocess.check_output(good, **here, **as_user)
    assert "WARNING:  planted" in subprocess.check_output(bad, **here, **as_user)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    again = subprocess.run(whole, **here, env=os.environ | {"PATH": path}, capture_output=True)
    assert 'bad logs "WARNING: planted"' in again.stdout


def test_rows_per_second_count_only_the_timed_rows(run, folder):
    script = "INSERT INTO t (n) SELECT generate_series(1, 3 + 500 * :pa_warm_up);"
    (sample,) = run("--pa-bin=pg18", folder(add_pgbench=script), *ONCE, status=5).record.samples
    assert sample.rows_per_transaction == 3


def test_drains_of_different_backlogs_are_told_apart(run, pytester):
    pytester.makepyfile("""
        def test_it(pa_pair):
            pa_pair.execute("CREATE TABLE t (n int)")
            for rows in (1, 100):
                with pa_pair.backlog():
                    pa_pair.publisher.execute("INSERT INTO t SELECT generate_series(1, %s)", [rows])
                pa_pair.drain()
    """)
    rows = re.findall(r"^manual \[(.*)] ", run("--pa-bin=pg18", status=0).text, re.MULTILINE)
    assert sorted(rows) == ["test_it", "test_it, backlog 2"]
