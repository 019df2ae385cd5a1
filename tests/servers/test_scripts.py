"""The repro.sh of each kind of measurement runs without the plugin."""

import re
import subprocess

import pytest

from pytest_parallel_apply.workloads.script_templates import SCRIPT

pytestmark = pytest.mark.soak
SHORT = ["--pa-bin=pg18", "--pa-measure-only", "--pa-rounds=1", "--pa-transactions=16"]
SERIAL = ["--pa-workloads=hot10", "--pa-workers=0"]
FILTERED = "--pa-workloads=update+tables4+row_filter"
FEW = "transactions=16"
CASES = {
    "standby": ([*SERIAL, "--pa-standby"], [FEW], "applied 16 transactions"),
    "divided": (
        [FILTERED, "--pa-workers=0", "--pa-subscriptions=3"],
        [FEW, "subscriptions=3"],
        "applied 16 transactions",
    ),
    "decode": ([FILTERED, "--pa-readers=2"], [FEW], "decoded 16 transactions for 2 readers"),
    "decode_standby": (
        ["--pa-workloads=hot10", "--pa-decode=test_decoding,include-xids=0", "--pa-standby"],
        [FEW],
        "decoded 16 transactions for 1 readers",
    ),
    "copy": ([FILTERED, "--pa-copy", "--pa-sync-workers=2"], [], r"copied the tables in \d+ ms"),
    "sync": (["--pa-sync-tables=5", "--pa-sync-rows=3"], [], r"synchronised 5 tables in \d+ ms"),
    "live": (
        [*SERIAL, "--pa-live", "--pa-live-rate=200"],
        [],
        r"lag of the (\d+) marks that arrived, of \1: median 00:|tps = [1-9]",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_script_measures_what_the_run_did(run, case, open_folder, pg18, as_user):
    options, arguments, told = CASES[case]
    attachments = run(*SHORT, *options, status=0).record.attachments
    assert attachments
    for files in attachments.values():
        for name, text in files.items():
            (open_folder / name).write_text(text)
        command = ["sh", open_folder / SCRIPT, pg18 / "bin", *arguments]
        said = subprocess.check_output(command, text=True, cwd="/", timeout=120, **as_user)
        assert re.search(told, said)
        assert "other rows" not in said
