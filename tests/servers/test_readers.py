"""Several subscriptions, decoding alone and a standby."""

import pytest

SHORT = ["--pa-measure-only", "--pa-rounds=1", "--pa-transactions=200"]


def test_subscriptions_divide_the_tables_and_count_each_transaction_once(run):
    builds = ["--pa-bin=one=pg18", "--pa-bin=three=pg18", "--pa-subscriptions=three:3"]
    workload = "--pa-workloads=update+tables4+row_filter+column_list"
    result = run(*builds, *SHORT, workload, "--pa-workers=0", status=0)
    one, three = sorted(result.record.samples, key=lambda sample: sample.build)
    assert three.transactions == one.transactions
    assert three.values["decode_memory"] > 2 * one.values["decode_memory"]
    assert "three divides the tables among 3 subscriptions" in result.text


def test_every_subscription_starts_on_a_release_whose_launcher_can_miss_a_wake_up(run):
    options = ["--pa-subscriptions=4", "--pa-workloads=update+tables4", "--pa-workers=0"]
    record = run("--pa-bin=pg17.2", *SHORT, *options, "--pa-rounds=3", status=0).record
    assert (len(record.samples), record.failures) == (3, [])


def test_a_workload_with_too_few_tables_says_so(run):
    options = ["--pa-subscriptions=3", "--pa-workloads=hot10", "--pa-workers=0"]
    result = run("--pa-bin=pg18", *SHORT, *options, status=1)
    assert (
        "hot10 cannot be divided among 3 subscriptions: it changes only counters, events"
        in result.text
    )


@pytest.mark.soak
@pytest.mark.parametrize("option", ["--pa-subscriptions=2", "--pa-standby"])
def test_live_load_with_more_readers(run, option):
    options = ["--pa-live", "--pa-workloads=hot10", "--pa-workers=0", "--pa-live-rate=200"]
    record = run("--pa-bin=pg18", *SHORT, *options, option, status=0).record
    assert all(s.transactions > 50 and s.values["retained_wal"] > 0 for s in record.samples)
    assert len(record.samples) == (1 if option == "--pa-standby" else 2)


def test_readers_of_a_standby_get_the_same_output_by_protocol_and_by_sql(run):
    options = [
        "--pa-decode=test_decoding",
        "--pa-readers=2",
        "--pa-standby",
        "--pa-workloads=hot10",
    ]
    record = run("--pa-bin=pg18", *SHORT, *options, status=0).record
    assert [test.test.partition("[")[2] for test in record.tests] == ["hot10-r2]", "hot10-r2-sql]"]
    assert len({sample.values["sent_bytes"] for sample in record.samples}) == 1
    assert all(sample.values["replay_rate"] > 0 for sample in record.samples)


@pytest.mark.soak
@pytest.mark.alone
def test_slower_decoding_fails_and_a_reader_that_dies_is_no_gain(run, plant):
    builds = ["--pa-bin=good=pg18", "--pa-bin=bad=pg18", "--pa-transactions=400"]
    test = ["--pa-workloads=hot10", "pa/test_decode.py::test_decode[hot10-r1]"]
    (gate,) = run(*builds, *test, *plant(bad_decode="sleep"), status=1).record.gates
    assert (gate.metric, gate.verdict) == ("decode_rate", "fail")
    record = run(*builds, *test, *plant(bad_decode="crash"), status=1).record
    assert {(each.build, each.kind) for each in record.failures} == {("bad", "crash")}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--pa-decode=test_decodin"], "has no output plugin 'test_decodin'; did you mean"),
        (["--pa-readers=65"], "from 1 to 64"),
        (["--pa-subscriptions=other:2"], "no build has the label 'other'"),
        (["--pa-standby", "--pa-copy"], "--pa-standby cannot go with --pa-copy"),
        (["--pa-shard=3/2"], "from 1 to 2"),
    ],
)
def test_bad_options_are_refused_at_the_start(run, options, complaint):
    assert complaint in run("--pa-bin=pg18", *options, status=4).text
