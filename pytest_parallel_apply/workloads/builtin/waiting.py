"""Apply that waits, which parallel workers speed up on any number of CPUs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from ...settings.model import Profile
from ..base import Needs
from .shape import NEXT, Shape


class Waiting(Shape):
    """Each transaction inserts a row."""

    _stem, _size_name, _usual_size, _largest_size = "waiting", "ms", 1, 1000
    _feature = "parallel apply where changes wait"
    _rows: ClassVar[int] = 1
    _scaling: ClassVar[float] = 0.5
    _tables: ClassVar[tuple[str, ...]] = ("parcels",)

    @property
    def description(self) -> str:
        return (
            f"{super().description} A trigger on the subscriber sleeps {self.size:,} ms for each "
            "row, to imitate a read from a disk."
        )

    @property
    def rows_per_transaction(self) -> int:
        return self._rows

    def schema(self) -> str:
        columns = "(id bigint PRIMARY KEY, version int DEFAULT 0)"
        return ";\n".join(f"CREATE TABLE {name} {columns}" for name in self._tables)

    def subscriber(self) -> str:
        """A build may leave a table to serial apply unless its triggers are IMMUTABLE."""
        triggers = "".join(
            f"""
            CREATE TRIGGER read_from_disk BEFORE INSERT OR UPDATE ON {name}
                FOR EACH ROW EXECUTE FUNCTION read_from_disk();
            ALTER TABLE {name} ENABLE REPLICA TRIGGER read_from_disk;"""
            for name in self._tables
        )
        return f"""
            CREATE FUNCTION read_from_disk() RETURNS trigger LANGUAGE plpgsql IMMUTABLE AS $$
            BEGIN
                PERFORM pg_sleep({self.size} / 1000.0);
                RETURN NEW;
            END $$;{triggers}
        """

    def scripts(self) -> Mapping[str, str]:
        return {"insert": NEXT + self._insert}

    @property
    def _insert(self) -> str:
        keys = f"\\set low :first * {self._rows}\n\\set high :low + {self._rows - 1}\n"
        return f"{keys}INSERT INTO parcels SELECT generate_series(:low::bigint, :high::bigint);"

    def _pa_needs(self, profile: Profile) -> Needs:
        return replace(
            super()._pa_needs(profile),
            parameters={"ms": self.size},
            work=30 * self._rows * self.size,
            drain_share=1,
            scaling=self._scaling,
        )


class WaitingHot(Waiting):
    """Each transaction updates one of 10 hot rows."""

    _stem, _feature, _scaling = "waiting_hot", "waiting changes that depend on each other", 0.2

    def load(self, transactions: int) -> str:
        return "INSERT INTO parcels SELECT generate_series(1, 10)"

    def scripts(self) -> Mapping[str, str]:
        update = "UPDATE parcels SET version = version + 1 WHERE id = :id;"
        return {"update": f"\\set id random(1, 10)\n{update}"}


class WaitingRows(Waiting):
    """Each transaction inserts 10 rows."""

    _stem, _feature, _rows = "waiting_rows", "waiting changes in larger transactions", 10


class WaitingStreamed(Waiting):
    """Each transaction inserts 20 rows, and is streamed. Four of them are open at once."""

    _stem, _feature = "waiting_streamed", "waiting changes in the workers of released versions"
    _rows, _scaling = 20, 0.15

    def scripts(self) -> Mapping[str, str]:
        """Workers overlap only where transactions do, so each stays open for a while."""
        ballast = "SELECT pg_logical_emit_message(true, 'ballast', repeat('x', 66000));"
        return {"insert": f"{NEXT}BEGIN;\n{self._insert}\n{ballast}\n\\sleep 5 ms\nCOMMIT;"}

    def publisher_settings(self) -> Mapping[str, str]:
        return {"logical_decoding_work_mem": "64kB"}

    def workload_options(self) -> Mapping[str, object]:
        return {"clients": 4}


class WaitingTables(Waiting):
    """Each transaction inserts a row into one of 4 tables, which subscriptions can divide."""

    _stem, _feature = "waiting_tables", "workers against several subscriptions"
    _tables = tuple(f"parcels{number}" for number in range(4))

    def scripts(self) -> Mapping[str, str]:
        return {name: NEXT + self._insert.replace("parcels", name) for name in self._tables}
