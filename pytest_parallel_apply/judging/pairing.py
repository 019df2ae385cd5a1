"""From the samples of two arms to rounds."""

from collections.abc import Iterable, Iterator, Sequence

from ..record import Arm, Metric, Round, Sample, Standing

ENGAGED_SHARE = 0.1  # of the apply CPU time, spent in parallel workers


def engaged(sample: Sample) -> bool:
    """A build that says it suspended parallel apply is not, whatever its workers did before."""
    return sample.worker_share >= ENGAGED_SHARE and not sample.remark


def mostly_engaged(samples: Sequence[Sample]) -> bool:
    return 2 * sum(map(engaged, samples)) > len(samples)


def of_the_usual_kind(samples: Sequence[Sample]) -> list[Sample]:
    """Those in which the workers did the work, or else the others, whichever are more.

    The two can be 30 times apart, and a median between them would be the speed of neither.
    """
    mostly = mostly_engaged(samples)
    return [sample for sample in samples if engaged(sample) == mostly]


def together(samples: Iterable[Sample], arm: Arm, reference: Arm) -> Iterator[tuple[Sample, ...]]:
    """The samples of `arm` and `reference` that were taken in one round."""
    rounds: dict[tuple[str, int], dict[Arm, Sample]] = {}
    for sample in samples:
        rounds.setdefault((sample.test, sample.round), {})[sample.arm] = sample
    return ((r[arm], r[reference]) for r in rounds.values() if arm in r and reference in r)


def paired(sample: Sample, reference: Sample, metric: Metric, needs_workers: bool) -> Round | None:
    """None if the round does not count. `needs_workers`: parallel workers must do the work."""
    value, other = sample.value(metric.name), reference.value(metric.name)
    if value is None or other is None:
        return None
    unsound = sample.discounted or reference.discounted
    if (unsound or not metric.was_read(min(value, other))) and not sample.shortfall:
        return None  # of a round that is both unsound and a shortfall, the worse reading holds
    ratio = metric.ratio(value, other)
    serial = not sample.workers and sample.busy_share and reference.busy_share
    return Round(
        ratio=max(ratio, 1.0) if reference.shortfall and not sample.shortfall else ratio,
        standing=_standing(sample, reference, needs_workers),
        idle_share=max(sample.idle_share, reference.idle_share),
        busy_ratio=sample.busy_share / reference.busy_share if serial else None,
        within_noise=abs(value - other) < metric.noise,
        value=value,
        reference=other,
    )


def alike(rounds: Iterable[tuple[Sample, ...]]) -> Iterator[tuple[Sample, ...]]:
    """The rounds in which both arms gave up on parallel apply, or neither did."""
    return (both for both in rounds if not gave_up_alone(*both))


def in_like_rounds(samples: Sequence[Sample], others: Sequence[Sample]) -> list[Sample]:
    """Those of `samples` that are alike to one of `others` in their round. All, if none differs."""
    rounds = [(a, b) for a in samples for b in others if (a.test, a.round) == (b.test, b.round)]
    like = list(alike(rounds))
    if len(like) == len(rounds):
        return list(samples)
    return [sample for sample in samples if any(sample is own for own, _ in like)]


def gave_up_alone(sample: Sample, reference: Sample) -> Arm | None:
    """The arm that gave up on parallel apply, in a round in which the other did not.

    One that never started a worker has not given up; it has missed the round.
    """
    both_tried = sample.workers_started and reference.workers_started
    if not both_tried or sample.shortfall or reference.shortfall:
        return None
    for one, other in ((sample, reference), (reference, sample)):
        if _idled_beside(one, other):
            return one.arm
    return None


def _idled_beside(sample: Sample, other: Sample) -> bool:
    # Twice, so that two builds on either side of the bar do not count as different.
    clear = sample.remark or other.worker_share >= 2 * sample.worker_share
    return bool(clear) and engaged(other) and not engaged(sample)


def _standing(sample: Sample, reference: Sample, needs_workers: bool) -> Standing:
    if sample.shortfall:
        return Standing.NO_PASS if reference.shortfall else Standing.GROSS_MISS
    if not needs_workers or not sample.workers or engaged(sample):
        return Standing.COUNTS
    if not _idled_beside(sample, reference):
        return Standing.NO_PASS
    return Standing.MISS if sample.workers_started else Standing.GROSS_MISS
