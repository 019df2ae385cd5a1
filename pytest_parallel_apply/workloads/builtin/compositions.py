"""The workloads of the catalog that are only a composition of features, under shorter names."""

from typing import ClassVar

from ..composed import naming
from ..composed.workload import Designed
from .shape import Shape


class _Composition(Designed, Shape):
    _spelling: ClassVar[str]  # `{}` is the size

    @property
    def parts(self) -> naming.Parts:
        return naming.parse(self._spelling.format(self.size))


class BulkInsert(_Composition):
    """Each transaction inserts N rows into a table with a primary key."""

    _stem, _usual_size, _feature = "bulk_insert", 1000, "bulk inserts"
    _spelling = "insert+rows{}"


class ReplicaTrigger(_Composition):
    """Each transaction inserts N rows, which an AFTER trigger on the subscriber logs."""

    _stem, _usual_size, _feature = "replica_trigger", 100, "triggers in the apply worker"
    _spelling = "insert+rows{}+after_trigger"


class ColumnList(_Composition):
    """Each transaction inserts N rows, of which two of the three columns are published."""

    _stem, _usual_size, _feature = "column_list", 1000, "column lists"
    _spelling, _survey_size = "insert+rows{}+column_list", 300


class Truncate(_Composition):
    """Each transaction truncates a table and inserts N rows into it."""

    _stem, _usual_size, _feature = "truncate", 10, "TRUNCATE"
    _spelling = "truncate+rows{}"


class TwoPhase(_Composition):
    """Each transaction inserts N rows, is prepared, and is then committed."""

    _stem, _usual_size, _feature = "two_phase", 10, "two-phase commit"
    _spelling = "insert+rows{}+two_phase"


class Generated(_Composition):
    """Each transaction inserts N rows with a generated column, which is published."""

    _stem, _usual_size, _feature = "generated", 1000, "publish_generated_columns"
    _spelling, _survey_size = "insert+rows{}+generated_sent", 300


class Unpublished(_Composition):
    """Before each transaction of one row, N others write to a table that is not published."""

    _stem, _usual_size, _feature = "unpublished", 100, "skipping empty transactions"
    _spelling = "insert+unpublished{}"
