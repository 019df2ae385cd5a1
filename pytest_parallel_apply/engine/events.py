"""Events as a job: every script once, and more rounds where the builds differ.

A candidate that is prompt cannot be slower than the baseline, which then need not run that script.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ..errors import BuildChanged, Error, FailureKind
from ..events import runner, scripts
from ..events.facts import FACTS
from ..events.runner import Turn
from ..events.scripts import Script
from ..judging import differences, failures, findings, grouping
from ..judging.events import CONFIRMING_ROUNDS, FIRST_ROUNDS, needs_a_reference
from ..record import Cell, Record, Sample, Side
from ..replication.pool import Pool
from . import abilities
from .attempts import Attempts, Unsupported, first_failing, sound_tries
from .context import Context

SECONDS_EACH = 0.18  # of a script for each build, roughly, on 2 CPUs
# One real cause can give a hundred doubts, and confirming one of them settles them all.
_MOST_AT_ONCE, _MOST_OF_A_CAUSE = 36, 6
_SPANS, _LONG_SPAN = ("event_time", "catch_up_time"), 2  # seconds
_MOST_CONFIRMED = 3  # causes on each side; more would only tell the same at length


class Events:
    """`tests` holds each script's test, and whether the user named it.

    With `seeks_gains`, the baseline runs every script, since only that shows where it is slower.
    """

    def __init__(
        self,
        pool: Pool,
        tests: Mapping[Script, tuple[str, bool]],
        has_time: Callable[[], bool],
        seeks_gains: bool,
    ) -> None:
        self._pool, self._has_time = pool, has_time
        self._labels = [build.label for build in pool.builds]
        self._cells = {
            script: Cell(build="", workload=script.name, workers=0, test=test, family=FACTS.family)
            for script, (test, _) in tests.items()
        }
        self._attempts = {
            s: Attempts(self._cells[s], named, False) for s, (_, named) in tests.items()
        }
        self._samples: dict[Script, list[Sample]] = {script: [] for script in tests}
        self._transcripts: dict[Script, Sequence[str]] = {}  # the longest of each
        self._rounds: Counter[Script] = Counter()
        self._turns: Counter[tuple[Script, str]] = Counter()  # that each build has had
        self._spared = set() if seeks_gains or len(self._labels) < 2 else _sparable(tests)
        self._error: Error | None = None  # that ended it, and was of no build
        self.is_done = False

    def run(self) -> None:
        wanted = {script: 1 for script in self._cells if not self._too_old(script)}
        try:
            while wanted and self._has_time():
                self._draw(self._turns_for(wanted), self._has_time)
                wanted = self._next_rounds()
            # A slow candidate must not pass only because no time was left for the baseline.
            baseline = self._labels[0]
            self._draw([Turn(each, baseline, True) for each in self._uncompared()], lambda: True)
        except BuildChanged:
            raise
        except Error as error:  # what was observed until then stands
            self._error = error
        self.is_done = True

    def _too_old(self, script: Script) -> list[str]:
        return [build.label for build in self._pool.builds if not build.has(script.oldest_version)]

    def _turns_for(self, wanted: Mapping[Script, int]) -> list[Turn]:
        """A baseline that was spared a script makes up for that here."""
        self._rounds.update(wanted)
        turns = [
            Turn(script, label, self._may_take_long(script))
            for script in wanted
            for label in self._builds_for(script)
            if label not in self._attempts[script].broken
            for _ in range(self._rounds[script] - self._turns[script, label])
        ]
        self._turns.update((turn.script, turn.build) for turn in turns)
        return turns

    def _draw(self, turns: Sequence[Turn], has_time: Callable[[], bool]) -> None:
        runner.run(self._pool, turns, has_time)
        for turn in turns:
            script, samples = turn.script, self._samples[turn.script]
            if turn.error:
                self._attempts[script].add(turn.error)
            elif turn.sample:
                number = 1 + sum(each.build == turn.build for each in samples)
                where = self._cells[script].moved_to(turn.build).where
                samples.append(
                    replace(turn.sample, **where, round=number, machine=self._pool.machine.name)
                )
                if len(turn.transcript) >= len(self._transcripts.get(script, ())):
                    self._transcripts[script] = turn.transcript

    def _builds_for(self, script: Script) -> list[str]:
        return self._labels[1:] if script in self._spared else self._labels

    def _uncompared(self) -> list[Script]:
        """Those in which a candidate has never been prompt, and which the baseline has not run."""
        baseline = self._labels[0]
        return [
            script
            for script, samples in self._samples.items()
            if not any(each.build == baseline for each in samples)
            if not self._attempts[script].of(baseline) and needs_a_reference(samples, FACTS)
        ]

    def _next_rounds(self) -> dict[Script, int]:
        """Mostly a candidate was slow by chance, so it first gets a second round alone."""
        wanted = self._to_confirm() | self._to_try_again()
        slow = [script for script in self._uncompared() if script in self._spared]
        self._spared -= {*wanted, *(script for script in slow if self._rounds[script] > 1)}
        return dict.fromkeys(slow, 1) | wanted

    def _may_take_long(self, script: Script) -> bool:
        spans = (each.values.get(name, 0) for each in self._samples[script] for name in _SPANS)
        return max(spans, default=0) > _LONG_SPAN

    def _to_confirm(self) -> dict[Script, int]:
        """A second round clears most doubts. The largest of each cause then gets more."""
        found = differences.of_record(self._record(*self._cells))
        groups = grouping.by_cause(found)
        explained = {id(each) for group in groups for each in group}
        room = Counter({Side.WORSE: _MOST_CONFIRMED, Side.BETTER: _MOST_CONFIRMED})
        room.subtract(group[0].side for group in groups if not group[0].accepted)
        wanted: dict[Script, int] = {}
        places: Counter[object] = Counter()  # that each cause has taken in this turn
        # Those that have had more rounds come first, so that a cause is confirmed before others.
        for each in sorted(found, key=lambda d: -self._rounds[scripts.named(d.workload)]):
            script, topic = scripts.every()[each.workload], grouping.topic(each)
            have = min(sum(s.build == b for s in self._samples[script]) for b in self._labels)
            drawn, is_full = self._rounds[script], places[topic] >= _MOST_OF_A_CAUSE
            if id(each) in explained or room[each.side] <= 0 or self._attempts[script].broken:
                continue
            if is_full or drawn >= 2 * CONFIRMING_ROUNDS or len(wanted) >= _MOST_AT_ONCE:
                continue
            if have < FIRST_ROUNDS:
                wanted[script] = min(have, FIRST_ROUNDS - have)
                places[topic] += wanted[script]
            else:
                wanted[script] = max(1, CONFIRMING_ROUNDS - have)
                places[topic] += _MOST_OF_A_CAUSE
                room[each.side] -= 1
        return {script: max(1, rounds) for script, rounds in wanted.items()}

    def _to_try_again(self) -> dict[Script, int]:
        if any(each.broken for each in self._attempts.values()):
            abilities.probe_all(self._pool)  # events may be the first to run
        wanted, enough = {}, sound_tries(self._pool)
        for script, attempts in self._attempts.items():
            if attempts.needs_another_try(self._labels, self._rounds[script], enough):
                wanted[script] = max(1, enough - self._rounds[script]) if attempts.broken else 1
            elif self._was_killed_once(script):
                wanted[script] = 1
        return wanted

    def _was_killed_once(self, script: Script) -> bool:
        """So that a build has not yet got through it."""
        attempts = self._attempts[script]
        killed = [each for each in attempts.failures if each.kind == FailureKind.KILLED]
        ended = {each.build for each in self._samples[script]} | attempts.broken
        return any(each.build not in ended for each in killed) and not failures.recurs(killed)

    def _record(self, *chosen: Script) -> Record:
        return Record(
            builds=[build.facts() for build in self._pool.builds],
            against=self._pool.settings.against,
            known=list(self._pool.settings.known),
            measurements={FACTS.family: FACTS},
            workloads={script.name: script.description for script in chosen},
            samples=[sample for script in chosen for sample in self._samples[script]],
            failures=[each for script in chosen for each in self._attempts[script].failures],
        )

    def failing_tests(self) -> list[str]:
        found = findings.find(self._record(*self._cells)) if self.is_done else []
        return [each.test for each in found if each.fails]

    def was_run(self, script: Script) -> bool:
        builds = {each.build for each in self._samples[script]}
        ended = self._attempts[script].failures or self._error or self._too_old(script)
        return bool(builds >= {*self._builds_for(script)} or ended)

    def tell(self, context: Context, script: Script) -> None:
        """Raise for a failure. The test raises for any other finding itself."""
        if too_old := self._too_old(script):
            raise Unsupported(
                f"it needs PostgreSQL {script.oldest_version}, and {too_old[0]} is older"
            )
        record = self._record(script)
        if script in self._transcripts and (record.failures or differences.of_record(record)):
            record.attachments[script.name] = scripts.files(script, self._transcripts[script])
        context.parts.append(lambda: record)
        if failing := first_failing(failures.findings(record)):
            raise context.error_for(failing, self._attempts[script])
        if self._error:
            raise context.blame(self._error)


def _sparable(tests: Mapping[Script, tuple[str, bool]]) -> set[Script]:
    """The baseline always runs each event in its first state, and those that wait on purpose."""
    first: dict[str, Script] = {}
    return {
        script
        for script, (_, named) in tests.items()
        if first.setdefault(script.event, script) != script
        if not (named or script.waits_on_purpose)
    }
