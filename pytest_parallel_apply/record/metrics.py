"""How a record describes its measurements, so that the judge and the reports need not know them."""

from typing import Literal

from msgspec import Struct


class Metric(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    unit: str
    better: Literal["higher", "lower"] = "lower"
    noise: float = 0.0  # a smaller difference, in `unit`, is no difference
    agreement: float | None = None  # for a count: the fraction within which it must repeat
    may_be_zero: bool = False  # if not, a reading of 0 is a meter that failed

    def was_read(self, value: float | None) -> bool:
        return value is not None and (value > 0 or self.may_be_zero)

    def ratio(self, value: float, reference: float) -> float:
        """Above 1 if `value` is the better. A zero counts as a thousandth of the noise."""
        value, reference = (max(v, self.noise / 1000, 1e-12) for v in (value, reference))
        return value / reference if self.better == "higher" else reference / value


class MeasurementFacts(Struct, frozen=True, kw_only=True):
    """All that the judge and the reports know of a kind of measurement."""

    family: str
    title: str
    metrics: tuple[Metric, ...]
    main: str = ""  # the metric that floors and tolerances gate; the others are costs
    beside: tuple[str, ...] = ()  # metrics that are always shown with it
    method: str = ""  # a paragraph for the reports
    course: str = ""  # what a sample's `course` is of
    parallel_apply: bool = False  # whether its workers are parallel apply workers
    essential: bool = False  # whether a run that asks for it needs one of its gates to pass
    screening: bool = False  # whether it has so many cells that only its differences are told

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)


RATE = Metric(name="rate", title="rate", unit="txn/s", better="higher")
SYNC_RATE = Metric(name="rate", title="rate", unit="tables/s", better="higher")


def first_measurement(family: str) -> MeasurementFacts:
    """For a file from before records described their measurements."""
    if family == "tablesync":
        return MeasurementFacts(
            family=family,
            title="table sync",
            metrics=(SYNC_RATE,),
            main="rate",
            method="A table sync is timed from REFRESH PUBLICATION until every table is ready.",
        )
    return MeasurementFacts(
        family=family,
        title="apply",
        metrics=(RATE,),
        main="rate",
        method="The subscriber applies a backlog of transactions, timed between two marker rows.",
        parallel_apply=True,
        essential=True,
    )
