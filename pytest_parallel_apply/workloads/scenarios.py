"""The oracle's workloads.

Every transaction moves money between two accounts, does its scenario's work, and last of all takes
the next number from an unpublished counter. The counter's row lock is held until the commit, so
the numbers are the publisher's commit order, and no replicated row ties the transactions together.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .base import Workload

_ACCOUNTS = 500
_OPENING_BALANCE = 1000
TOTAL_BALANCE = _ACCOUNTS * _OPENING_BALANCE
INVARIANTS = """
    SELECT count(*), coalesce(max(n), 0), (SELECT sum(balance) FROM accounts) FROM commits
"""

_SCHEMA = """
    CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
    CREATE TABLE commits (n bigint NOT NULL);
    CREATE UNLOGGED TABLE counter (n bigint NOT NULL);
    CREATE SEQUENCE ids START 1000000;
    {tables}
    CREATE FUNCTION step(a int, b int, dice int) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        v bigint;
        fresh bigint := nextval('ids');
    BEGIN
        {work}
        UPDATE accounts SET balance = balance - dice WHERE id = least(a, b);
        UPDATE accounts SET balance = balance + dice WHERE id = greatest(a, b);
        UPDATE counter SET n = n + 1 RETURNING n INTO v;
        INSERT INTO commits VALUES (v);
    END $$;
"""
DRAW = f"""
\\set a random(1, {_ACCOUNTS})
\\set b random(1, {_ACCOUNTS})
\\set dice random(1, 100)
"""
STEP = "SELECT step(:a, :b, :dice);\n"


@dataclass(frozen=True)
class Scenario(Workload):
    title: str
    about: str
    tables: str = ""
    work: str = ""
    rows: str = ""
    on_subscriber: str = ""
    script: str = STEP
    subscription: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.title

    @property
    def description(self) -> str:
        return self.about

    def schema(self) -> str:
        return _SCHEMA.format(tables=self.tables, work=self.work)

    def load(self, transactions: int) -> str:
        return f"""
            INSERT INTO accounts SELECT generate_series(1, {_ACCOUNTS}), {_OPENING_BALANCE};
            INSERT INTO counter VALUES (0);
            {self.rows}
        """

    def subscriber(self) -> str:
        return self.on_subscriber

    def scripts(self) -> Mapping[str, str]:
        return {"step": DRAW + self.script}

    def workload_options(self) -> Mapping[str, object]:
        return {"subscription": dict(self.subscription)}

    def publisher_settings(self) -> Mapping[str, str]:
        return {"logical_decoding_work_mem": "64kB", "deadlock_timeout": "20ms"}


_FK = Scenario(
    "fk",
    "Parents and children come and go, with the foreign key enforced on the subscriber.",
    tables="""
        CREATE TABLE parents (id bigint PRIMARY KEY);
        CREATE TABLE children (id bigint PRIMARY KEY, parent bigint NOT NULL REFERENCES parents);
        CREATE INDEX ON children (parent);
    """,
    work="""
        IF dice <= 35 THEN
            INSERT INTO parents VALUES (fresh);
        ELSIF dice <= 75 THEN  -- the newest parent, which has only just been committed
            INSERT INTO children
                SELECT fresh, id FROM parents ORDER BY id DESC LIMIT 1 FOR KEY SHARE SKIP LOCKED;
        ELSIF dice <= 88 THEN
            DELETE FROM children WHERE id =
                (SELECT id FROM children ORDER BY id DESC LIMIT 1 FOR UPDATE SKIP LOCKED);
        ELSE  -- a parent whose last child may only just have gone
            SELECT id INTO v FROM parents p
                WHERE NOT EXISTS (SELECT FROM children WHERE parent = p.id)
                ORDER BY id DESC LIMIT 1 FOR UPDATE SKIP LOCKED;
            DELETE FROM children WHERE parent = v;
            DELETE FROM parents WHERE id = v;
        END IF;
    """,
    on_subscriber="""
        SELECT format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', tgrelid::regclass, tgname)
        FROM pg_trigger WHERE tgconstraint <> 0 \\gexec
    """,
)
_TWO_PHASE = Scenario(
    "two_phase",
    "Prepared transactions, some rolled back, among ordinary ones.",
    script=f"""
BEGIN;
{STEP}
\\if :dice <= 30
    COMMIT;
\\else
    PREPARE TRANSACTION 'pa_:client_id';
    \\if :dice <= 85
        COMMIT PREPARED 'pa_:client_id';
    \\else
        ROLLBACK PREPARED 'pa_:client_id';
    \\endif
\\endif
""",
    subscription={"two_phase": "on"},
)
_UNIQUE = Scenario(
    "unique",
    "Values move between rows, under a unique index that only the subscriber has.",
    tables="""
        CREATE TABLE seats (id int PRIMARY KEY, ticket bigint NOT NULL);
        CREATE UNLOGGED TABLE spare (id int PRIMARY KEY, ticket bigint NOT NULL);
    """,
    rows=f"""
        INSERT INTO seats SELECT n, n FROM generate_series(1, {_ACCOUNTS}) n;
        INSERT INTO spare SELECT n, -n FROM generate_series(0, 3) n;
    """,
    work="""
        -- Take the ticket that another row has just given up, and leave this row's in its place.
        SELECT ticket INTO v FROM spare WHERE id = dice % 4 FOR UPDATE;
        UPDATE spare SET ticket = (SELECT ticket FROM seats WHERE id = a FOR UPDATE)
            WHERE id = dice % 4;
        UPDATE seats SET ticket = v WHERE id = a;
    """,
    on_subscriber="CREATE UNIQUE INDEX ON seats (ticket);",
)
_MIXED = Scenario(
    "mixed",
    "Inserts, updates, deletes, key changes, truncates and aborted subtransactions, "
    "in small and in streamed transactions.",
    tables="""
        CREATE TABLE items (id bigint PRIMARY KEY, note text);
        CREATE TABLE scratch (id bigint, part int, PRIMARY KEY (id, part));
    """,
    work="""
        SELECT id INTO v FROM items ORDER BY id DESC OFFSET a % 4 LIMIT 1 FOR UPDATE SKIP LOCKED;
        IF dice <= 30 THEN
            INSERT INTO items VALUES (fresh, 'new ' || a);
        ELSIF dice <= 50 THEN
            UPDATE items SET note = md5(note || b) WHERE id = v;
        ELSIF dice <= 62 THEN
            DELETE FROM items WHERE id = v;
        ELSIF dice <= 76 THEN
            UPDATE items SET id = fresh WHERE id = v;
        ELSIF dice <= 90 THEN
            -- Outlives the abort. Otherwise a TRUNCATE may be streamed before this commit, and its
            -- worker may get to the table before ours: a deadlock, even on a release.
            LOCK scratch IN ROW EXCLUSIVE MODE;
            BEGIN
                INSERT INTO items VALUES (fresh, 'must not survive');
                INSERT INTO scratch SELECT fresh, generate_series(1, 1 + dice / 90 * 700);
                RAISE division_by_zero;
            EXCEPTION WHEN division_by_zero THEN
                INSERT INTO items VALUES (fresh, 'after the abort');
            END;
        ELSIF dice <= 99 THEN
            INSERT INTO scratch SELECT fresh, generate_series(1, 1 + dice / 98 * 700);
        ELSE
            TRUNCATE scratch;
        END IF;
    """,
)
_CRASH = Scenario("crash", "Transfers, while the subscriber is stopped at once at seeded points.")

SCENARIOS = {scenario.name: scenario for scenario in (_FK, _TWO_PHASE, _UNIQUE, _MIXED, _CRASH)}
