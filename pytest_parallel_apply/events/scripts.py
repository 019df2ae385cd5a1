"""A script is one event in one state. It begins with a new subscription and leaves none behind."""

import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from ..errors import Hang, UsageError, WrongRows
from ..postgres.pair import Pair
from ..record import Sample
from ..replication import transcripts
from ..replication.steps import Stage
from ..settings.parsing import nearest
from . import common
from .events import EVENTS
from .facts import FACTS
from .states import STATES, Is

DATABASE = "postgres"
_ROWS = """SELECT (SELECT (count(*), sum(id))::text FROM items) || ' in items and '
               || (SELECT (count(*), sum(id))::text FROM later) || ' in later'"""
_READY = "SELECT coalesce(bool_and(srsubstate = 'r'), true) FROM pg_subscription_rel"
_TIDY = """
    DELETE FROM items; DELETE FROM later; TRUNCATE hidden;
    DROP PUBLICATION IF EXISTS passing; DROP MATERIALIZED VIEW IF EXISTS passing"""


@dataclass(frozen=True)
class Script:
    event: str
    state: str

    @property
    def name(self) -> str:
        return f"{self.event}_when_{self.state}"

    @property
    def description(self) -> str:
        """It completes "... takes effect after 5 s"."""
        return f"{STATES[self.state][0].words}, {EVENTS[self.event][0].words}"

    @property
    def has_a_standby(self) -> bool:
        traits = Is.WITH_A_STANDBY | Is.SYNCHRONISED | Is.STANDBY_CUT_OFF
        return bool(STATES[self.state][0].traits & traits)

    @property
    def oldest_version(self) -> int:
        return max(STATES[self.state][0].oldest_version, EVENTS[self.event][0].oldest_version)

    @property
    def waits_on_purpose(self) -> bool:
        return EVENTS[self.event][0].wait > 0

    @property
    def seconds(self) -> float:
        """Roughly, beyond what every script takes."""
        event = EVENTS[self.event][0]
        return STATES[self.state][0].seconds + event.seconds + event.wait


@cache
def every() -> dict[str, Script]:
    """By name: each event in each state where it makes sense."""
    scripts = (
        Script(event_name, state_name)
        for event_name, (event, _) in EVENTS.items()
        for state_name, (state, _) in STATES.items()
        if state.traits & event.where and not state.traits & event.but
    )
    return {script.name: script for script in scripts}


def named(name: str) -> Script:
    if name not in every():
        raise UsageError(f"there is no event {name!r}{nearest(name, every())}")
    return every()[name]


def prepare(pair: Pair) -> None:
    for node in pair.nodes:
        node.admin.execute(common.TABLES)
    pair.publisher.admin.execute(common.PUBLICATIONS)


def run(script: Script, pair: Pair, patience: float) -> tuple[Sample, list[str]]:
    """Its sample and its transcript. A pair with a standby or a hang is of no more use."""
    stage, began = Stage(pair, DATABASE, patience), time.monotonic()
    sample = Sample(
        build=pair.build.label,
        workload=script.name,
        workers=0,
        family=FACTS.family,
        round=0,
        seconds=patience,
        transactions=1,
    )
    pair.mark_logs()
    offsets = [node.log.size() for node in pair.nodes]
    try:
        _take(script, stage, sample)
        transcript = list(stage.transcript)
        if not pair.standby:
            _tidy(stage)
    except Hang as hang:
        transcript, span = stage.transcript, stage.span or "event_time"
        stage.waited_in[span] = stage.waited_in.get(stage.span, [])
        sample.cut, sample.shortfall = True, str(hang)
        sample.endless, stage.seconds[span] = span, patience
    stage.close()
    sample.values |= stage.seconds
    sample.waits = {span: waits for span, waits in stage.waited_in.items() if span}
    sample.seconds, sample.remark = time.monotonic() - began, _timeout(pair, offsets)
    return sample, transcript


def _take(script: Script, s: Stage, sample: Sample) -> None:
    state, in_the_state = STATES[script.state]
    options = ", two_phase" if Is.TWO_PHASE in state.traits else ""
    if script.has_a_standby:
        options = ", failover"
    memory = "64kB" if script.state == "streaming" else "64MB"
    s.sql("pub", f"ALTER ROLE postgres SET logical_decoding_work_mem = '{memory}'")
    common.subscribe(s, "watched", "of_items, spare", f", copy_data = off{options}")
    common.send_a_row(s)
    with in_the_state(s):
        sample.values |= EVENTS[script.event][1](s) or {}
    if s.peek("pub", "SELECT count(*) FROM pg_replication_slots WHERE slot_name = 'watched'"):
        with s.timed("catch_up_time"):
            common.until_confirmed(s)
    else:
        s.sql("sub", "DELETE FROM items; DELETE FROM later")
        common.subscribe(s, "watched", "of_items, spare")
    s.wait("the tables to be ready", "sub", _READY)
    common.send_a_row(s)
    if (sent := s.sql("pub", _ROWS)) != (held := s.sql("sub", _ROWS)):
        raise WrongRows(
            f"wrong rows on {s.pair.subscriber.name}: the count and the sum of its keys are "
            f"{held}, and the publisher's {sent}"
        )


def _tidy(s: Stage) -> None:
    for (name,) in s.session("sub").execute("SELECT subname FROM pg_subscription"):
        s.sql("sub", f"DROP SUBSCRIPTION {name}")
    if s.peek("pub", "SELECT count(*) FROM pg_publication_tables WHERE pubname = 'spare'"):
        s.sql("pub", "ALTER PUBLICATION spare DROP TABLE later")
    s.sql("pub", _TIDY)
    s.sql("sub", "DELETE FROM items; DELETE FROM later")
    for node in s.pair.nodes:
        node.forget_reloads()


def _timeout(pair: Pair, offsets: Sequence[int]) -> str:
    """The first line of the logs that tells of one."""
    logs = (node.log.text(offset) for node, offset in zip(pair.nodes, offsets, strict=True))
    lines = (line for log in logs for line in log.splitlines())
    told = (
        line.partition(":  ")[2] for line in lines if "terminating" in line and "timeout" in line
    )
    return next(told, "")


def files(script: Script, transcript: Sequence[str]) -> dict[str, str]:
    """What repeats it with PostgreSQL's own programs."""
    publish = f'sql pub "{textwrap.dedent(common.PUBLICATIONS).strip()}"'
    description = f"{script.name}: {script.description}."
    return transcripts.files(description, common.TABLES, [publish, *transcript])
