"""A workload in Python, swept over a subscription option."""

from dataclasses import dataclass

import pytest

from pytest_parallel_apply import Workload, assert_no_regression, assert_speedup


@dataclass(frozen=True)
class BulkInsert(Workload):
    """Transactions that each append many rows, and are large enough to be streamed."""

    rows: int

    @property
    def name(self):
        return f"bulk{self.rows}"

    @property
    def rows_per_transaction(self):
        return self.rows

    def schema(self):
        return "CREATE TABLE readings (id bigserial PRIMARY KEY, value float8 NOT NULL)"

    def scripts(self):
        insert = f"INSERT INTO readings (value) SELECT generate_series(1, {self.rows})"
        return {"append": insert}

    def publisher_settings(self):
        return {"logical_decoding_work_mem": "64kB"}


@pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])
def test_bulk_insert(pa_drain, binary):
    result = pa_drain(BulkInsert(2000), workers=8, subscription={"binary": binary})
    assert_speedup(result, at_least=0.1)
    assert_no_regression(result)
