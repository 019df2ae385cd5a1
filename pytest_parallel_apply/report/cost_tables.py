"""The tables of what builds cost, and of where their time went."""

from collections import defaultdict

from ..judging.figures import Figures
from ..judging.ratios import Row
from ..record import Arm, Attribution, Role, unique
from . import numbers, tables, wording
from .account import Account
from .table import Table

_FUNCTIONS = 12
_MOST_WITH_FUNCTIONS = 12  # findings


def all_costs(figures: Figures) -> list[Table]:
    found = []
    for family in figures.families:
        facts = figures.facts[family]
        metrics = [m for m in facts.metrics if m.name not in (facts.main, *facts.beside)]
        arms = [Arm(b, w) for b in figures.labels for w in figures.workers(*figures.rows(family))]
        cells = [(row, arm) for row in figures.rows(family) for arm in arms]
        metrics = [m for m in metrics if any(figures.value(*cell, m) for cell in cells)]
        found.append(tables.of_metrics(figures, family, metrics, f"Every cost of {facts.title}"))
    return [table.without() for table in found if table.rows]


def changed_functions(findings: list[Account]) -> dict[str, list[tuple[str, float]]]:
    """By a title for each finding that has any."""
    found = {
        f"{each.cell.build}: {each.subject} in {wording.short(each.cell.workload)}": sorted(
            each.functions[:_FUNCTIONS], key=lambda item: -item[1]
        )
        for each in findings
        if each.cell and each.functions
    }
    return dict([*found.items()][:_MOST_WITH_FUNCTIONS])


def functions(findings: list[Account]) -> list[Table]:
    return [
        Table(title, ["function", "per transaction"], [[f, f"{n:+,.0f}"] for f, n in changes])
        for title, changes in changed_functions(findings).items()
    ]


def attributions(figures: Figures) -> list[Table]:
    """One table per test and workload, with its arms side by side. Failed cells come first."""
    record = figures.record
    failed = {gate.test for gate in record.gates if gate.verdict == "fail"}
    cells: dict[tuple[str, Row], list[Attribution]] = defaultdict(list)
    for found in sorted(record.attributions, key=lambda found: found.test not in failed):
        cells[found.test, Row.of(found)].append(found)
    return [table for found in cells.values() if (table := _attribution(found)).rows]


def _usage(role: Role, transactions: int) -> dict[str, str]:
    if not role.peak_bytes and not role.cpu_seconds:  # only its states were sampled
        return {}
    if not transactions:  # as format 1 first saved it
        return {
            "CPU seconds": f"{role.cpu_seconds:.2f}",
            "peak resident MB": str(role.peak_bytes >> 20),
        }
    found = {"CPU us/txn": numbers.figure(1e6 * role.cpu_seconds / transactions)}
    if ticks := (role.user_seconds or 0) + (role.system_seconds or 0):
        user = (role.user_seconds or 0) / ticks
        found["user / system"] = f"{user:.0%} / {1 - user:.0%}"
    found["context switches/txn"] = numbers.figure((role.context_switches or 0) / transactions, 2)
    return found | {"peak private MB": numbers.figure(role.peak_bytes / 2**20, 2)}


def _attribution(arms: list[Attribution]) -> Table:
    rows = []
    for name in unique(role.name for arm in arms for role in arm.roles):
        roles = [next((role for role in arm.roles if role.name == name), None) for arm in arms]
        states = unique(s for r in roles if r for s, share in r.states.items() if share >= 0.03)
        lines = [[s, *(f"{r.states.get(s, 0):.0%}" if r else "" for r in roles)] for s in states]
        used = [_usage(r, a.transactions) if r else {} for r, a in zip(roles, arms, strict=True)]
        lines += [[k, *(u.get(k, "") for u in used)] for k in unique(k for u in used for k in u)]
        for function in unique(f for r in roles if r for f in list(r.functions)[:5]):
            shares = (r.functions.get(function) if r else None for r in roles)
            lines.append([f"{function}()", *(f"{share:.1%}" if share else "" for share in shares)])
        rows += [["" if n else name, *line] for n, line in enumerate(lines)]
    if any(arm.workers and arm.family != "copy" for arm in arms):
        rows.append(
            ["all", "workers' share of apply CPU", *(f"{a.worker_share:.0%}" for a in arms)]
        )
    mixed = len({arm.workers for arm in arms}) > 1
    names = [f"{arm.build} w{arm.workers}" if mixed else arm.build for arm in arms]
    cell = max(arms, key=lambda arm: arm.workers).title
    return Table(f"Where the time went in {cell}", ["role", "state", *names], rows, keys=2)
