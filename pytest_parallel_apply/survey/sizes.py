"""How many transactions each step of a survey has. Pure: nothing here measures."""

_MOST = 100  # transactions in a step of a shared stream
_NATIVE_ROWS, _COUNTED_ROWS = 600, 150
_NATIVE_STEPS, _CONFIRMING_STEPS = 3, 4  # after the warm-up
# Apply's memory rises with the longest burst that it has met, and by chance does so in two steps
# in a row. So a leak in thousands of transactions is confirmed in more steps.
STEPS_FOR_BURSTS = 7
_COUNT_REPEATS = 2
_WARM_UP = 8
_STEP_SECONDS, _CONFIRMING_SECONDS = 0.3, 0.5  # of the publisher's time
_MOST_CONFIRMING, _CONFIRMING_ROWS = 20_000, 100_000
_PEAK_ROWS, _PEAK_SECONDS = 30_000, 2  # large transactions get longer, for a peak to build up
_APART_ROWS = _TRACED_ROWS = 2000
_LARGER_COUNT = 2  # times, when a count is confirmed
_COUNTED_CPU = 0.005  # seconds that a counted step may take natively; Callgrind takes 50 times that
_CHOSEN_CPU = 0.12
_LONG_STEP, _LONG_SECONDS = 5000, 0.7


def _fitted(rows: int, work: int, most: float) -> int:
    return max(1, int(min(most, rows // max(1, work))))


def native(work: int, commit_rate: float, apart: bool) -> list[int]:
    """`work` is a transaction's, in rows. The first step is the warm-up.

    A workload that is `apart`, in a stream of its own, can afford longer steps.
    """
    most = min(_MOST, _STEP_SECONDS * commit_rate)
    step = _fitted(_APART_ROWS if apart else _NATIVE_ROWS, work, most)
    return [_fitted(_NATIVE_ROWS, work, _WARM_UP), *[step] * _NATIVE_STEPS]


def confirming(work: int, commit_rate: float) -> list[int]:
    for_a_peak = min(_PEAK_ROWS / work, _PEAK_SECONDS * commit_rate) if work >= _MOST else 0
    most = min(_MOST_CONFIRMING, max(_CONFIRMING_SECONDS * commit_rate, for_a_peak))
    warm_up = _fitted(_NATIVE_ROWS, work, _WARM_UP)
    return [warm_up, *[_fitted(_CONFIRMING_ROWS, work, most)] * _CONFIRMING_STEPS]


def large(confirming: bool) -> list[int]:
    """Beside a large transaction, filling the caches costs little, so there is no warm-up."""
    return [1] * (_NATIVE_STEPS if confirming else 1)


def long(seconds: float, confirming: bool) -> list[int]:
    """`seconds` is what a transaction took on the slowest build, without waiting for a CPU."""
    step = max(_MOST, int(min(_LONG_STEP, _LONG_SECONDS / (seconds or 1e-9))))
    return [_WARM_UP, *[step] * (STEPS_FOR_BURSTS if confirming else _NATIVE_STEPS)]


def counted(work: int, cpu_seconds: float, confirming: bool) -> list[int]:
    """`cpu_seconds` is what a transaction took natively, or 0 if `work` can be trusted."""
    step = _fitted(_COUNTED_ROWS, work, min(_MOST, _COUNTED_CPU / (cpu_seconds or 1e-9)))
    if confirming:  # a second warm-up has transactions of full size
        return [min(step, _WARM_UP), step, *[_LARGER_COUNT * step] * _COUNT_REPEATS]
    return [max(1, step // 4), step]


def chosen(transactions: int, cpu_seconds: float) -> list[int]:
    """A warm-up, and one step of that many transactions unless they are too heavy for it."""
    step = max(2, int(min(transactions, _CHOSEN_CPU / (cpu_seconds or 1e-9))))
    return [max(1, min(step // 2, 4 * _WARM_UP)), step]


def traced(work: int, workers: int) -> int:
    """Enough transactions to keep each worker busy, and to make them wait for each other."""
    return max(1 + workers, _fitted(_TRACED_ROWS, work, _WARM_UP * (1 + workers)))
