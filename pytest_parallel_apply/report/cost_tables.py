"""The tables of what builds cost, and of where their time went."""

from collections import defaultdict

from ..record import Attribution, Role, unique
from . import findings, numbers, tables, wording
from .change import Change, Row
from .figures import Figures
from .table import Table

_MOST_BRIEF_ROWS = 10
_FUNCTIONS = 12


def differences(figures: Figures, brief: bool = False) -> list[Table]:
    """Costs that were gated, counted or differ. A lone build's counts are shown too."""
    groups: dict[tuple[str, str, bool], list[Change]] = defaultdict(list)
    for change in figures.costs:
        if (
            not brief
            or change.is_real
            or change.metric.agreement
            or _undecided_or_few(change, figures)
        ):
            groups[change.arm.build, findings.reference(change, figures), bool(change.gate)].append(
                change
            )
    found = [_difference(figures, changes, brief) for changes in groups.values()]
    if len(figures.labels) == 1:
        found += [every(figures, f) for f in figures.families if not figures.facts[f].main]
    return found


def _undecided_or_few(change: Change, figures: Figures) -> bool:
    return bool(
        change.gate and (change.gate.verdict != "pass" or len(figures.costs) <= _MOST_BRIEF_ROWS)
    )


def _difference(figures: Figures, changes: list[Change], brief: bool) -> Table:
    first, note = changes[0], ""
    if brief and len(changes) > _MOST_BRIEF_ROWS:
        changes = sorted(changes, key=lambda c: not (c.gate and c.gate.verdict != "pass"))
        note = f"Left out: {len(changes) - _MOST_BRIEF_ROWS} more."
        changes = changes[:_MOST_BRIEF_ROWS]
    rows = []
    for c in changes:
        other, own = (tables.figure(figures, c.row, arm, c.metric) for arm in (c.against, c.arm))
        change = "" if "0" in (other, own) else numbers.change(c.factor)
        verdict = wording.verdict(c.gate) if c.gate else ""
        rows.append([c.title, c.metric.name, other, own, c.metric.unit, change, verdict])
    header = ["cell", "cost", first.against.build, first.arm.build, "unit", "change", "verdict"]
    title = f"{first.arm.build} against {findings.reference(first, figures)}: costs"
    title += " with a limit" * bool(first.gate)
    return Table(title, header, rows, keys=2, spare=("change",), note=note).without(set())


def every(figures: Figures, family: str) -> Table:
    facts = figures.facts[family]
    metrics = [m for m in facts.metrics if m.name not in (facts.main, *facts.beside)]
    return tables.of_metrics(figures, family, metrics, f"Every cost of {facts.title}").without(
        set()
    )


def all_costs(figures: Figures) -> list[Table]:
    return [table for family in figures.families if (table := every(figures, family)).rows]


def functions(figures: Figures, most: int = _FUNCTIONS) -> list[Table]:
    found = []
    for c in figures.costs:
        if c.is_real and (changed := figures.functions(c)[:most]):
            rows = [[name, f"{a:,.0f}", f"{b:,.0f}", f"{b - a:+,.0f}"] for name, a, b in changed]
            title = f"{c.title}: {c.metric.title} per transaction, by function"
            found.append(Table(title, ["function", c.against.build, c.arm.build, "change"], rows))
    return found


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
