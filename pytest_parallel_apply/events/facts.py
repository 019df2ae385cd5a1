"""What an event measures. A metric's `noise` is the least difference that counts."""

from ..record import MeasurementFacts, Metric


def _metric(name: str, title: str, unit: str, noise: float) -> Metric:
    return Metric(name=name, title=title, unit=unit, noise=noise, may_be_zero=True)


FACTS = MeasurementFacts(
    family="event",
    title="event",
    metrics=(
        _metric("event_time", "time to take effect", "s", 0.3),
        _metric("catch_up_time", "time until the slot has caught up", "s", 0.8),
        _metric("idle_wakeups", "wake-ups", "a second", 15),
        _metric("idle_cpu", "CPU time", "ms a second", 20),
        _metric("idle_log_lines", "log lines", "a second", 0.9),
        _metric("retained_wal", "retained WAL", "bytes", 1 << 20),
    ),
    method=(
        "An event is a short script on servers with PostgreSQL's default timers. It brings a new "
        "subscription into some state, does one thing, and times how soon that takes effect. It "
        "ends with the rows checked. Where the builds differ, each runs it ten times."
    ),
    screening=True,
)
