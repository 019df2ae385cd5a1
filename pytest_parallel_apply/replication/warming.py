"""The warm-up, which goes on until it has met the tables of a workload that has many."""

import time

from ..postgres.database import Database
from .committer import Committer
from .template import Template

_MANY = 30  # tables and partitions
_NEARLY_ALL = 0.998
_MOST_SECONDS = 10
_MET = """SELECT count(*) FROM pg_stat_user_tables WHERE n_tup_ins + n_tup_upd + n_tup_del > 0"""
_OTHERS = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
             AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""


def warm_up(template: Template, source: Database, committer: Committer, size: int) -> None:
    """`size` transactions, and then twice as many each time, as long as they meet new tables."""
    committer.commit(size)
    recipe, tables = template.recipe, template.start.tables
    # Starting rows that are made for a number of transactions would not last.
    if tables < _MANY or recipe.needs.warms_itself or recipe.has_rows_for_each_transaction:
        return
    deadline, before = time.monotonic() + _MOST_SECONDS, 0
    while before < (met := _met(source)) < _NEARLY_ALL * tables and time.monotonic() < deadline:
        committer.commit(committer.tried)
        before = met


def _met(source: Database) -> int:
    wait_for_statistics(source)
    return int(source.value(_MET))


def wait_for_statistics(source: Database) -> None:
    """A session reports its statistics at the latest when it ends."""
    deadline = time.monotonic() + 1
    while source.value(_OTHERS) and time.monotonic() < deadline:
        time.sleep(0.001)
