"""Several workloads in one database, each in a schema of its own, behind one subscription."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..postgres.database import Database
from ..record import unique
from ..settings.model import Profile
from ..workloads.base import Needs, Workload
from ..workloads.recipe import Recipe
from .facts import Instrument

_PUBLICATION = "pa_members"
_MANY_WORKLOADS = 20  # in one stream
_OF_THE_PLANNER = ("enable_seqscan", "plan_cache_mode")  # the walsender does not feel these


class _Housed(Workload):
    """A workload whose tables are in `home`, and whose names of wider scope begin with it."""

    def __init__(self, recipe: Recipe, home: str) -> None:
        self._recipe, self._inner, self._home = recipe, recipe.workload, home
        if not recipe.uses_pgbench:
            self.commit = self._inner.commit  # type: ignore[method-assign]

    def _renamed(self, text: str) -> str:
        for name in self._recipe.needs.database_names or ():
            text = re.sub(rf"\b{name}", f"{self._home}_{name}", text)
        return text.replace("public.", f"{self._home}.")

    @property
    def name(self) -> str:
        return self._recipe.name

    def schema(self) -> str:
        return self._renamed(self._inner.schema())

    def load(self, transactions: int) -> str:
        return self._renamed(self._inner.load(transactions))

    def subscriber(self) -> str:
        return self._renamed(self._inner.subscriber())

    def scripts(self) -> Mapping[str, str]:
        return {name: self._renamed(text) for name, text in self._inner.scripts().items()}

    def pgbench_options(self) -> Sequence[str]:
        return self._inner.pgbench_options()

    def workload_options(self) -> Mapping[str, object]:
        publications = list(map(self._renamed, self._recipe.publications))
        return {"publications": publications, "check": self._renamed(self._recipe.check)}

    def _pa_warm_up(self, publisher: Database, transactions: int) -> None:
        self._inner._pa_warm_up(publisher, transactions)

    def _pa_needs(self, profile: Profile) -> Needs:
        return self._recipe.needs


@dataclass(frozen=True)
class Member:
    """`recipe` makes its transactions, in sessions with `settings`."""

    original: Recipe
    recipe: Recipe
    schema: str = ""
    settings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.original.name


class _Together(Workload):
    def __init__(self, members: Sequence[Member], sizes: Mapping[str, int]) -> None:
        self._members, self._sizes = members, sizes

    @property
    def name(self) -> str:
        return f"{len(self._members)} workloads"

    def _each(self, part: Callable[[Member], str]) -> str:
        texts = ((member.schema, part(member)) for member in self._members)
        return "".join(f"SET search_path = {home};\n{text};\n" for home, text in texts if text)

    def schema(self) -> str:
        homes = "".join(f"CREATE SCHEMA {member.schema};" for member in self._members)
        whole = ", ".join(m.schema for m in self._members if not m.recipe.publications)
        publish = f"CREATE PUBLICATION {_PUBLICATION}"
        if whole:
            publish += f" FOR TABLES IN SCHEMA {whole}"
        return homes + self._each(lambda member: member.recipe.workload.schema()) + publish

    def load(self, transactions: int) -> str:
        return self._each(lambda member: member.recipe.workload.load(self._sizes[member.name]))

    def subscriber(self) -> str:
        return self._each(lambda member: member.recipe.workload.subscriber())

    def scripts(self) -> Mapping[str, str]:
        return {member.name: member.recipe.statements for member in self._members}

    def workload_options(self) -> Mapping[str, object]:
        own = unique(name for member in self._members for name in member.recipe.publications)
        checks = [
            f"SELECT '{member.name}', wrong::text FROM ({member.recipe.check}) wrong"
            for member in self._members
            if member.recipe.check
        ]
        settings = _walsender_settings(self._members[0].original)
        return {
            "publications": [_PUBLICATION, *own],
            "publisher_settings": settings,
            "check": " UNION ALL ".join(checks),
        }

    def _pa_needs(self, profile: Profile) -> Needs:
        may_miss = [member.schema for member in self._members if member.original.missing_rows]
        return Needs(plain_sql=True, may_miss=may_miss)


def _walsender_settings(recipe: Recipe) -> dict[str, str]:
    return {k: v for k, v in recipe.publisher_settings.items() if k not in _OF_THE_PLANNER}


@dataclass(frozen=True, eq=False)
class Stream:
    recipes: tuple[Recipe, ...]
    labels: tuple[str, ...]  # the builds that replay it
    profile: Profile
    confirming: bool = False  # whether it is here to confirm a finding, with longer steps
    like: str = ""  # a workload whose pace sizes the steps, if its own is not known
    counted: int = 0  # the transactions of a single counted step, if the caller chooses them
    sized_for: Instrument = Instrument.NATIVE

    @property
    def names(self) -> list[str]:
        return [recipe.name for recipe in self.recipes]

    @property
    def is_slow(self) -> bool:
        return len(self.recipes) > _MANY_WORKLOADS or self.recipes[0].needs.slow_to_warm

    @property
    def is_fixed(self) -> bool:
        """Whether its counted transactions are the very same in every run."""
        known = all(r.needs.listed and r.needs.exact_rows for r in self.recipes)
        return known and not self.confirming and not self.counted

    @cached_property
    def members(self) -> list[Member]:
        if len(self.recipes) == 1:
            return [Member(self.recipes[0], self.recipes[0])]
        members = []
        for number, recipe in enumerate(self.recipes):
            home, chosen = f"w{number}", recipe.publisher_settings
            settings = [f"{name}={chosen[name]}" for name in _OF_THE_PLANNER if name in chosen]
            housed = Recipe(_Housed(recipe, home), self.profile)
            members.append(Member(recipe, housed, home, (f"search_path={home}", *settings)))
        return members

    @property
    def subscription(self) -> Mapping[str, str]:
        return self.recipes[0].subscription

    @property
    def subscriber_settings(self) -> Mapping[str, str]:
        return self.recipes[0].subscriber_settings

    @property
    def batch(self) -> tuple[bool, bool]:
        """Other settings cost a restart, and open transactions would add to any other count."""
        return bool(self.subscriber_settings), self.recipes[0].needs.disturbs_the_server

    def schema_and_load(self, sizes: Mapping[str, int]) -> tuple[Recipe, str]:
        """`sizes` holds, by name, the most transactions that a member will commit."""
        if len(self.recipes) == 1:
            return self.recipes[0], self.recipes[0].workload.load(sizes[self.recipes[0].name])
        together = _Together(self.members, sizes)
        return Recipe(together, self.profile), together.load(0)

    def alone(self, name: str) -> "Stream":
        return replace(self, recipes=(self.recipes[self.names.index(name)],))

    def without(self, culprit: str | None) -> list["Stream"]:
        """After it broke: the others, or its halves if the culprit is not known.

        The workloads after the culprit may break too, so they are halved.
        """
        place = self.names.index(culprit) if culprit else -1
        before, after = self.recipes[: max(0, place)], self.recipes[place + 1 :]
        parts = [before, after[: len(after) // 2], after[len(after) // 2 :]]
        return [replace(self, recipes=part) for part in parts if part]


def streams(
    recipes: Sequence[Recipe],
    labels: Callable[[Recipe], Sequence[str]],
    profile: Profile,
    lanes: int,
    confirming: bool = False,
    like: str = "",
    sized_for: Instrument = Instrument.NATIVE,
) -> list[Stream]:
    """As few as can be, unless there are more `lanes` to keep busy."""
    groups: dict[object, list[Recipe]] = {}
    for recipe in recipes:
        options = sorted(recipe.subscription.items()), sorted(_walsender_settings(recipe).items())
        shares = recipe.needs.database_names is not None and recipe.needs.countable
        key = (ascii((options, recipe.needs.company)), *labels(recipe)) if shares else recipe
        groups.setdefault(key, []).append(recipe)
    most = -(-len(recipes) // lanes)
    return [
        Stream(part, tuple(labels(part[0])), profile, confirming, like, sized_for=sized_for)
        for group in groups.values()
        for part in _divided(group, most)
    ]


def _divided(group: Sequence[Recipe], most: int) -> list[tuple[Recipe, ...]]:
    """Workloads that are slow to warm share one lane, where each part would be warmed in turn."""
    if group[0].needs.slow_to_warm:
        return [tuple(group)]
    return [tuple(group[n : n + most]) for n in range(0, len(group), most)]
