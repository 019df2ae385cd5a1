"""What the subscriber and its subscription have of their own."""

from ..design import Design
from ..feature import Feature, Growth


@Feature("The subscriber has extra indexes ({}).", 2, 100)
def indexes(design: Design, size: int) -> None:
    kinds = ("CREATE UNIQUE INDEX ON {table} (id, n)", "CREATE INDEX ON {table} (n, id)")
    design.on_subscriber += [kinds[n % 2] for n in range(size)]
    design.weight += size / 2


def _log(design: Design, name: str, when: str) -> None:
    """Every row must be in the log as it now is."""
    design.on_subscriber += [
        f"CREATE TABLE {name} (id bigint, n int)",
        f"INSERT INTO {name} SELECT id, n FROM {{table}}",
    ]
    body = f"INSERT INTO public.{name} VALUES (NEW.id, NEW.n); RETURN coalesce(NEW, OLD);"
    design.add_trigger(name, f"{when} INSERT OR UPDATE OR DELETE", body)
    unseen = f"SELECT id, n FROM public.{{table}} EXCEPT TABLE public.{name}"
    design.checks.append(f"SELECT id FROM ({unseen}) unseen")
    design.weight += 2


@Feature("The subscriber has a BEFORE trigger.")
def before_trigger(design: Design, _: int) -> None:
    _log(design, "announced", "BEFORE")


@Feature("The subscriber has an AFTER trigger.")
def after_trigger(design: Design, _: int) -> None:
    _log(design, "audit", "AFTER")


@Feature("Values are sent in binary.")
def binary(design: Design, _: int) -> None:
    design.subscription["binary"] = True


@Feature("The subscription has origin = none.", oldest_version=16)
def origin_none(design: Design, _: int) -> None:
    design.subscription["origin"] = "none"


@Feature("Changes carry a replication origin.")
def origin(design: Design, _: int) -> None:
    design.on_both.append(
        "CREATE FUNCTION take_origin(name text) RETURNS void LANGUAGE plpgsql AS $$\nBEGIN\n"
        "    IF pg_replication_origin_oid(name) IS NULL THEN\n"
        "        PERFORM pg_replication_origin_create(name);\n    END IF;\n"
        "    PERFORM pg_replication_origin_session_setup(name);\nEND $$"
    )
    take = "SELECT take_origin('elsewhere :client_id');"
    stamp = "SELECT pg_replication_origin_xact_setup(pg_current_wal_lsn(), clock_timestamp());"
    leave = "SELECT pg_replication_origin_session_reset();"
    if design.subscription.get("origin") != "none":
        design.before.append(take)
        design.last.append(stamp)
        design.after.append(leave)
        return
    # The subscriber does not want them, and would fail if they came.
    design.on_both.append("CREATE TABLE relayed (id bigint PRIMARY KEY)")
    design.side_tables.append("relayed")
    design.on_subscriber.append("ALTER TABLE relayed ADD CONSTRAINT has_an_origin CHECK (false)")
    both = ["INSERT INTO relayed VALUES (:first);", "DELETE FROM relayed WHERE id = :first;"]
    design.between += [take, "BEGIN;", *both, stamp, "COMMIT;", leave]


@Feature("Each transaction also updates and deletes a row that the subscriber lacks.")
def conflict(design: Design, _: int) -> None:
    design.add_trigger("refuse", "BEFORE INSERT", "RETURN CASE WHEN NEW.id >= 0 THEN NEW END;")
    design.statements += [
        "INSERT INTO {table} (id) VALUES (-1 - low)",
        "UPDATE {table} SET n = 1 WHERE id = -1 - low",
        "DELETE FROM {table} WHERE id = -1 - low",
    ]
    design.loses_changes = True
    design.overhead += 10


@Feature(
    "The subscription has retain_dead_tuples.",
    oldest_version=19,
    catalog_columns=("subretaindeadtuples",),
)
def retain_dead_tuples(design: Design, _: int) -> None:
    design.subscription["retain_dead_tuples"] = True


@Feature(
    "The subscriber keeps {} local transaction(s) open.",
    1,
    100,
    Growth(100, 100, "update+retain_dead_tuples"),
    paired=False,
)
def subscriber_open(design: Design, size: int) -> None:
    """A link opens them once its database is made. Each stands for a session at work."""
    design.on_subscriber.append(
        "DO $$ BEGIN\n    EXECUTE format('ALTER DATABASE %I SET pa.open_transactions = %s',\n"
        f"        current_database(), {size});\nEND $$"
    )
    design.company.append(f"open{size}")
    design.disturbs_the_server = True
