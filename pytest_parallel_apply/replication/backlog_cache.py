"""The templates and backlogs of one workload, which its cells share."""

from dataclasses import dataclass, field

from ..postgres.pair import Pair
from ..workloads.recipe import Recipe
from . import dividing
from .backlog import Backlog
from .template import Template


@dataclass
class BacklogCache:
    """Everything here is by a build's label."""

    key: object = None
    size: int = 0
    most_useful_size: float = float("inf")
    heavy_workers: int | None = None  # of heavy transactions: the workers that the backlogs serve
    serial_rates: dict[str, float] = field(default_factory=dict)  # of `size`, per second
    commit_rates: dict[str, float] = field(default_factory=dict)
    backlogs: dict[str, Backlog] = field(default_factory=dict)
    templates: dict[tuple[str, str], Template] = field(default_factory=dict)  # and by load SQL

    def template(self, pair: Pair, recipe: Recipe, transactions: int) -> Template:
        """Most workloads have the same starting rows at any size, and are loaded once."""
        count = pair.build.subscriptions
        if count > 1:
            transactions = max(transactions, dividing.TRIAL_TRANSACTIONS + recipe.clients)
        key = pair.build.label, recipe.workload.load(transactions)
        if key not in self.templates:
            used = [self.backlogs[key[0]].template] if key[0] in self.backlogs else []
            for other, template in list(self.templates.items()):
                if other[0] == key[0] and template.name not in used:
                    self.templates.pop(other).drop()
            self.templates[key] = Template(pair, recipe, key[1])
            if count > 1:
                dividing.divide(self.templates[key], count)
        return self.templates[key]

    def drop_backlogs(self) -> None:
        """Their servers may be stopped, so the work is left for when they are next used."""
        for backlog in self.backlogs.values():
            backlog.pair.chores.append(backlog.drop)
        self.backlogs.clear()

    def drop(self) -> None:
        self.drop_backlogs()
        for template in self.templates.values():
            template.pair.chores.append(template.drop)
        self.templates.clear()
