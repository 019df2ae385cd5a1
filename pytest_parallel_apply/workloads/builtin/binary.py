from collections.abc import Mapping

from .wide_rows import WideRows


class BinaryRows(WideRows):
    """Each transaction inserts and updates 10 rows of N columns, which are sent in binary."""

    _stem, _feature = "binary_rows", "the subscription option binary"

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "subscription": {"binary": True}}
