"""The record for other programs: the samples as CSV, and the gates as JUnit XML."""

import csv
import io
import re
from xml.etree import ElementTree

from msgspec.structs import asdict

from ..judging import findings
from ..judging.differences import is_fault
from ..judging.figures import Figures
from ..judging.status import fails
from ..record import Gate, Record, Sample, Side, unique
from . import difference_sentences, differences, failures, reasons, wording

_NOT_FLAT = ("values", "course", "functions", "parameters", "messages", "leaks", "syscalls")


def samples_csv(record: Record) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [name for name in Sample.__struct_fields__ if name not in _NOT_FLAT]
    metrics = unique(name for sample in record.samples for name in sample.values)
    writer.writerow(map(_inert, columns + metrics))
    for sample in record.samples:
        fields = asdict(sample)
        values = [sample.values.get(name, "") for name in metrics]
        writer.writerow([*(_inert(fields[name]) for name in columns), *values])
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run a label such as `=1+1`."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value


def properties(gate: Gate) -> list[tuple[str, str]]:
    """A gate's figures as the properties of a JUnit test case."""
    figures = {
        "verdict": gate.verdict,
        "threshold": gate.threshold,
        "ratio": gate.ratio,
        "low": gate.low,
        "high": gate.high,
        "rounds": len(gate.ratios),
        "method": gate.method,
        "metric": gate.metric,
    }
    kind = gate.metric if gate.kind == "cost" else gate.kind
    return [
        (
            f"{kind}.{gate.build}.{name}",
            f"{value:.4g}" if isinstance(value, float) else str(value),
        )
        for name, value in figures.items()
        if value is not None
    ]


def junit(record: Record) -> str:
    """One test case per gate, per oracle run, and per test that broke or was not run."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="pytest-parallel-apply")

    def add(test: str, name: str, verdict: str, text: str, figures: list[tuple[str, str]]) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=test, name=name)
        if figures:
            listed = ElementTree.SubElement(case, "properties")
            for key, value in figures:
                ElementTree.SubElement(listed, "property", name=key, value=value)
        if verdict != "pass":
            tag = {"fail": "failure", "error": "error"}.get(verdict, "skipped")
            message = f"{verdict}: {text.partition(chr(10))[0]}"
            ElementTree.SubElement(case, tag, type=verdict, message=message).text = text

    lookup = Figures(record)
    for gate in record.gates:
        failed = fails(gate, record.strict)
        text = failures.failure(gate, lookup) if failed else wording.statement(gate, record)
        name = (
            f"{gate.metric if gate.kind == 'cost' else gate.kind} of {gate.build} in {gate.title}"
        )
        verdict = "expected failure" if gate.expected else "fail" if failed else gate.verdict
        add(gate.test, name, verdict, text, properties(gate))
    for each in filter(is_fault, differences.of_side(record, Side.WORSE)):
        name = f"{each.metric} of {each.build} in {each.title}"
        add(
            each.test,
            name,
            "fail" if each.fails else "expected failure",
            difference_sentences.sentence(each, record),
            [],
        )
    blamed = {(each.test, each.build) for each in findings.of(record) if each.fails}
    for run in record.oracles:
        excused = run.verdict == "fail" and (run.test, run.build) not in blamed
        add(
            run.test,
            f"oracle {run.scenario} on {run.build}",
            "skipped" if excused else run.verdict,
            reasons.of_oracle(run),
            [],
        )
    for test in record.tests:
        if test.outcome in ("error", "not run"):
            add(test.test, test.test.rpartition("::")[2], test.outcome, test.message, [])
    suite.set("tests", str(len(suite)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"*/{tag}"))))
    suite.set("time", f"{record.wall_seconds:.1f}")
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "?", text) + "\n"
