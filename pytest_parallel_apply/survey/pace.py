"""What the first pass has shown of how fast each workload is, which sizes later steps."""

import math
from collections.abc import Mapping, Sequence

from ..record import Sample
from . import sizes
from .facts import Instrument
from .stream import Member, Stream


class Pace:
    """All builds share it, so that they get steps of the same sizes."""

    def __init__(self) -> None:
        self._rates: dict[str, float] = {}  # of the publisher or of apply, whichever is lower
        self._cpu_seconds: dict[str, float] = {}  # of a transaction, in the busier role
        self._seconds: dict[str, float] = {}  # the same, with its time asleep
        self._plans: dict[tuple[Stream, str, str], Sequence[int]] = {}

    def learn(
        self, stream: Stream, commit_rates: Mapping[str, float], samples: Mapping[str, Sample]
    ) -> None:
        if stream.confirming:
            return
        for name, sample in samples.items():
            self._rates[name] = min(
                self._rates.get(name, math.inf), commit_rates[name], sample.rate
            )
            cpu = max(sample.values["apply_cpu"], sample.values["decode_cpu"]) / 1e6
            self._cpu_seconds[name] = max(self._cpu_seconds.get(name, 0), cpu)
            asleep = sample.values.get("asleep", 0) / 1000
            self._seconds[name] = max(self._seconds.get(name, 0), cpu + asleep)

    def native_steps(self, stream: Stream, member: Member, rate: float) -> Sequence[int]:
        """`rate` is infinite until the warm-up is done. The first build to know it decides."""
        recipe, key = member.original, (stream, member.name, "native")
        if stream.sized_for == Instrument.LARGE:
            return sizes.large(stream.confirming)
        if stream.sized_for == Instrument.LONG:
            return sizes.long(self._seconds.get(recipe.name, 0), stream.confirming)
        if stream.confirming:
            known = self._rates.get(recipe.name) or self._rates.get(stream.like, math.inf)
            return self._plans.setdefault(key, sizes.confirming(recipe.work, known))
        apart = len(stream.recipes) == 1
        if recipe.needs.exact_rows or rate == math.inf:
            return sizes.native(recipe.work, math.inf, apart)
        return self._plans.setdefault(key, sizes.native(recipe.work, rate, apart))

    def counted_steps(self, stream: Stream, member: Member, _: float) -> Sequence[int]:
        recipe = member.original
        cpu = 0 if recipe.needs.exact_rows else self._cpu_seconds.get(recipe.name, 0)
        if stream.counted:
            planned = sizes.chosen(stream.counted, cpu)
        else:
            planned = sizes.counted(recipe.work, cpu, stream.confirming)
        return self._plans.setdefault((stream, member.name, "counted"), planned)

    def most_transactions(self, stream: Stream) -> dict[str, int]:
        """For each member, how many its starting rows must last for."""
        return {
            member.name: max(
                sum(self.native_steps(stream, member, math.inf)),
                sum(sizes.counted(member.original.work, 0, True)),
                sum(sizes.chosen(stream.counted, 0)),
            )
            for member in stream.members
        }
