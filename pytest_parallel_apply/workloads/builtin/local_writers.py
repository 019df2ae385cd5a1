from collections.abc import Mapping
from dataclasses import replace

from ...settings.model import MAX_CLIENTS, Profile
from ..base import Needs
from .shape import Shape

_ROWS = 100


class LocalWriters(Shape):
    """Each transaction updates one of 100 rows, while N clients of the subscriber update a column
    of its own in 100 others.

    In the same rows they would meet a bug of every release, which now and then loses a change.
    """

    _stem, _usual_size, _feature = "local_writers", 2, "load on the subscriber"
    _largest_size = MAX_CLIENTS

    @property
    def rows_per_transaction(self) -> int:
        return 1

    def schema(self) -> str:
        return "CREATE TABLE pages (id int PRIMARY KEY, version bigint NOT NULL)"

    def load(self, transactions: int) -> str:
        return f"INSERT INTO pages SELECT generate_series(1, {2 * _ROWS}), 0"

    def subscriber(self) -> str:
        return "ALTER TABLE pages ADD visits bigint NOT NULL DEFAULT 0"

    def scripts(self) -> Mapping[str, str]:
        update = "\\set id random({1}, {2})\nUPDATE pages SET {0} = {0} + 1 WHERE id = :id;"
        return {
            "edit": update.format("version", 1, _ROWS),
            "visit": update.format("visits", _ROWS + 1, 2 * _ROWS),
        }

    def workload_options(self) -> Mapping[str, object]:
        return {"subscriber_scripts": {"visit": 1}, "subscriber_clients": self.size}

    def _pa_needs(self, profile: Profile) -> Needs:
        return replace(super()._pa_needs(profile), work=1, drain_share=3, database_names=None)
