"""A publisher and a subscriber of one build."""

import itertools
import time

from psycopg import sql

from ..errors import InvalidDrain
from .build import Build, Configuration
from .cluster import Cluster
from .database import Database, compose

PUBLICATION = "pa"
STREAMING_ROLE = "pa_streaming"


class Pair:
    def __init__(self, build: Build, publisher: Cluster, subscriber: Cluster) -> None:
        self.build = build
        self.publisher = publisher
        self.subscriber = subscriber
        self.nodes = (publisher, subscriber)
        self.subscription: dict[str, str] = {}
        self._numbers = itertools.count(1)
        self._offsets = (0, 0)
        self._has_role = False

    def configure(self, build: Build, configuration: Configuration) -> None:
        """Start the nodes, or restart those whose settings change."""
        self.build = build
        self.publisher.configure(configuration.publisher)
        self.subscriber.configure(configuration.subscriber)
        self.subscription = configuration.subscription
        if build.publisher.major >= 16 and not self._has_role:
            # On a role, because older minor releases ignore `options` in a subscription.
            force = """CREATE ROLE {role} SUPERUSER LOGIN;
                       ALTER ROLE {role} SET debug_logical_replication_streaming = immediate"""
            self.publisher.admin.execute(compose(force, role=STREAMING_ROLE))
            self._has_role = True

    def restart(self) -> None:
        for node in self.nodes:
            node.stop()
            node.start()

    def new_name(self, stem: str) -> str:
        """A name for a database, slot or subscription that this pair has not used."""
        return f"{stem}_{next(self._numbers)}"

    def subscribe(
        self, target: Database, name: str, source: str, forced: bool = False, **options: str
    ) -> None:
        """Subscribe `target` to the database `source`. The first error disables it."""
        every = {**self.subscription, "disable_on_error": "true", **options}
        assignments = [compose("{k} = {v}", k=k, v=sql.Literal(v)) for k, v in every.items()]
        conninfo = self.publisher.conninfo(source, STREAMING_ROLE if forced else "postgres")
        create = "CREATE SUBSCRIPTION {name} CONNECTION {to} PUBLICATION {pub} WITH ({options})"
        listed = sql.SQL(", ").join(assignments)
        target.execute(
            compose(create, name=name, to=sql.Literal(conninfo), pub=PUBLICATION, options=listed)
        )

    def unsubscribe(self, target: Database, name: str, patience: float) -> None:
        """Drop a subscription and its slot, and wait until its processes are gone."""
        target.execute("SELECT set_config('statement_timeout', %s, false)", [f"{patience:f}s"])
        target.execute(compose("DROP SUBSCRIPTION {name}", name=name))
        for (gid,) in self.subscriber.admin.execute("SELECT gid FROM pg_prepared_xacts"):
            target.execute(compose("ROLLBACK PREPARED {gid}", gid=sql.Literal(gid)))
        deadline = time.monotonic() + patience
        while left := self.roles():
            if time.monotonic() > deadline:
                raise InvalidDrain(f"still there after DROP SUBSCRIPTION: {left}")
            time.sleep(0.001)

    def roles(self) -> dict[int, str]:
        return self.subscriber.roles() | self.publisher.roles()

    def mark_logs(self) -> None:
        """Let what the logs hold so far be bygones."""
        self._offsets = (self.publisher.log_offset(), self.subscriber.log_offset())

    def subscriber_log(self) -> str:
        return self.subscriber.read_log(self._offsets[1])

    def trouble(self) -> str:
        """What went wrong since the mark, in the servers' own words."""
        found = (node.trouble(at) for node, at in zip(self.nodes, self._offsets, strict=True))
        return "\n".join(filter(None, found))
