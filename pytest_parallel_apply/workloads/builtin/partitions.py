from collections.abc import Mapping

from .shape import NEXT, Shape

_COLUMNS = "(id bigint, region int, amount int, PRIMARY KEY (id, region))"


class _Partitions(Shape):
    _largest_size = 2000
    _change = "amount = 1"

    @property
    def rows_per_transaction(self) -> int:
        return 100

    def schema(self) -> str:
        leaves = (
            f"CREATE TABLE sales_{n} PARTITION OF sales FOR VALUES IN ({n});"
            for n in range(self.size)
        )
        return f"CREATE TABLE sales {_COLUMNS} PARTITION BY LIST (region); {''.join(leaves)}"

    def scripts(self) -> Mapping[str, str]:
        return {
            "write": f"""{NEXT}\\set low :first * 50
                BEGIN;
                INSERT INTO sales SELECT n, n % {self.size}, 0
                    FROM generate_series(:low::bigint, :low::bigint + 49) n;
                UPDATE sales SET {self._change.format(size=self.size)} WHERE id >= :low;
                COMMIT;"""
        }

    def publisher_settings(self) -> Mapping[str, str]:
        return {"enable_seqscan": "off", "plan_cache_mode": "force_generic_plan"}


class PartitionLeaf(_Partitions):
    """Inserts and updates in N partitions, which are each published as a table."""

    _stem, _usual_size, _feature = "partition_leaf", 16, "partitions, by leaf"


class PartitionRoot(_Partitions):
    """Inserts and updates in N partitions, which are published through their root."""

    _stem, _usual_size, _feature = "partition_root", 16, "publish_via_partition_root"

    def schema(self) -> str:
        publish = "CREATE PUBLICATION by_root FOR TABLE sales WITH (publish_via_partition_root)"
        return super().schema() + publish

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "publications": ["by_root"]}


class PartitionSubscriber(_Partitions):
    """Inserts and updates in a table that only the subscriber divides into N partitions."""

    _stem, _usual_size, _feature = "partition_subscriber", 16, "routing rows on the subscriber"

    def schema(self) -> str:
        return f"CREATE TABLE sales {_COLUMNS}"

    def subscriber(self) -> str:
        return f"DROP TABLE sales; {super().schema()}"


class PartitionMove(PartitionSubscriber):
    """Inserts, and updates that move rows between the subscriber's N partitions."""

    _stem, _feature = "partition_move", "rows that move between partitions"
    _change = "region = (region + 1) % {size}"
