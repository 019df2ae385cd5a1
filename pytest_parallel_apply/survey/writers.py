"""The workload by which the survey counts the publisher's own sessions. A patch can slow them."""

from collections.abc import Mapping

from ..postgres.database import Database
from ..settings.model import Profile
from ..workloads.base import Needs, Portable, Workload

_WARM_UP, TURNS = 8, 30
# Each is a transaction. Together they write every kind of record that is there only for decoding.
STATEMENTS = (
    "INSERT INTO keyed (id) VALUES ($1)",
    "UPDATE keyed SET id = -id WHERE id = $1",
    "DELETE FROM keyed WHERE id = -$1",
    "INSERT INTO whole (id) VALUES ($1)",
    "UPDATE whole SET n = n + 1 WHERE id = $1",
    "DELETE FROM whole WHERE id = $1",
)
_DUMP = "SELECT 1::oid::regdictionary"  # Callgrind writes its counts when this is put out


class Writers(Workload):
    """A session on the publisher that inserts, updates and deletes published rows."""

    name = "writers"
    _pa_has_a_backlog = False

    def schema(self) -> str:
        return """CREATE TABLE keyed (id int PRIMARY KEY, note text DEFAULT 'a short note');
                  CREATE TABLE whole (id int PRIMARY KEY, n int DEFAULT 0);
                  ALTER TABLE whole REPLICA IDENTITY FULL"""

    def scripts(self) -> Mapping[str, str]:
        return {"write": ";\n".join(STATEMENTS).replace("$1", ":client_id")}

    def _pa_portable(self) -> Portable:
        return Portable(is_whole=False)

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs(listed=True, countable=False, exact_rows=True, plain_sql=True)


def write(session: Database) -> None:
    """Its second dump holds the counted transactions."""
    for number, statement in enumerate(STATEMENTS):
        session.execute(f"PREPARE s{number} (int) AS {statement}")
    for turns in (range(1, _WARM_UP), range(_WARM_UP, _WARM_UP + TURNS)):
        for turn in turns:
            for number in range(len(STATEMENTS)):
                session.execute(f"EXECUTE s{number} ({turn})")
        session.execute(_DUMP)
