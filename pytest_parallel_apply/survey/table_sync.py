"""The workload by which the survey counts what the initial copy of a table costs."""

from collections.abc import Mapping

from ..settings.model import Profile
from ..workloads.base import Needs, Portable, Workload

TABLES = 2  # the cheaper one is counted, since either may have had to wait for the other


class TableSync(Workload):
    """The initial copy of small tables, each by a sync worker and its walsender."""

    name = "table_sync"

    def schema(self) -> str:
        return "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY, note text);" for n in range(TABLES))

    def load(self, transactions: int) -> str:
        rows = "SELECT n, 'a short note' FROM generate_series(1, 200) n"
        return "".join(f"INSERT INTO t{n} {rows};" for n in range(TABLES))

    def scripts(self) -> Mapping[str, str]:
        return {"update": "UPDATE t0 SET note = 'another' WHERE id = 1;"}

    def _pa_portable(self) -> Portable:
        return Portable(is_whole=False)

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs(listed=True, countable=False, exact_rows=True, plain_sql=True)
