"""A workload, asked once for all that it has to say, and checked."""

import hashlib
import re
from collections.abc import Mapping

from ..errors import WorkloadError
from ..postgres.build import Build, is_on
from ..settings.model import Profile
from ..settings.parsing import printable
from . import options
from .base import Workload

CLIENTS = 8
_SUBSCRIBER_CLIENTS = 2
_REMOVES = re.compile(
    r'\b(?:delete\s+from|truncate(?:\s+table)?)\s+(?:only\s+)?(?:\S+\.)?"?(\w+)', re.IGNORECASE
)
_SHOWN_CHARACTERS = 10_000
_GIVEN = {"pa_first", "pa_clients", "pa_warm_up", "client_id", "default_seed", "random_seed"}
_BRANCHES = re.compile(r"\b(if|case|client_id)\b", re.IGNORECASE)
_NOT_SQL = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'|\$(\w*)\$.*?\$\1\$|\[[^]]*]", re.DOTALL)


class Recipe:
    def __init__(self, workload: Workload, profile: Profile, only_rows: bool = False) -> None:
        """With `only_rows` it need not have transactions."""
        self.workload = workload = workload._pa_fitted(profile)
        self.name = printable(workload.name)
        self.source = workload._source
        self.needs = workload._pa_needs(profile)
        for method in ("commit", "workload_options"):
            if not callable(getattr(workload, method)):
                raise WorkloadError(
                    f"workload {self.name} has an attribute {method!r}, which hides the method "
                    f"Workload.{method}: rename the attribute"
                )
        chosen = options.read(workload.workload_options(), self.source("options"))
        self.description = chosen.description or workload.description
        self.publications = chosen.publications
        self.check, self.missing_rows = chosen.check.strip().rstrip(";"), chosen.missing_rows
        self.chosen_clients = chosen.clients
        self.variables = options.as_text(chosen.variables)
        self.subscription = _lowered(options.as_text(chosen.subscription))
        settings = {**workload.publisher_settings(), **chosen.publisher_settings}
        self.publisher_settings = _lowered(options.as_text(settings))
        every = workload.scripts()
        if unknown := chosen.subscriber_scripts.keys() - every.keys():
            where = f"{self.source('options')}: subscriber_scripts.{min(unknown)}"
            raise WorkloadError(f"{where}: no such script")
        local = chosen.subscriber_scripts.items()
        self.subscriber_scripts = {self.source(name): (every[name], n) for name, n in local}
        self.subscriber_clients = chosen.subscriber_clients or _SUBSCRIBER_CLIENTS
        # Where the subscriber's clients remove rows, a change may rightly find none.
        code = _NOT_SQL.sub("", "\n".join(every[name] for name, _ in local))
        self.emptied_tables = _REMOVES.findall(code)
        texts = {
            name: text for name, text in every.items() if name not in chosen.subscriber_scripts
        }
        self.scripts = {
            self.source(name): (text, chosen.scripts.get(name, 1)) for name, text in texts.items()
        }
        self.pgbench_options = [*(f"-D{k}={v}" for k, v in self.variables.items())]
        if protocol := chosen.protocol or self._needed_protocol():
            self.pgbench_options.append(f"--protocol={protocol}")
        self.pgbench_options += workload.pgbench_options()
        self.uses_pgbench = getattr(workload.commit, "__func__", None) is Workload.commit
        self.statements = "\n".join(texts.values())
        if self.uses_pgbench and not (texts or only_rows or workload.pgbench_options()):
            if self.needs.home:
                raise WorkloadError(
                    f"workload folder {self.needs.home} has 0 *.pgbench files; only --pa-copy "
                    "needs none"
                )
            raise WorkloadError(f"workload {self.name} defines neither scripts() nor commit()")
        if texts and not self.uses_pgbench:
            raise WorkloadError(f"workload {self.name} defines both scripts() and commit()")
        if unknown := chosen.scripts.keys() - texts.keys():
            raise WorkloadError(f"{self.source('options')}: scripts.{min(unknown)}: no such script")
        sql = {
            "schema.sql": workload.schema(),
            "load.sql": workload.load(1000),
            "subscriber.sql": workload.subscriber(),
        }
        files = {**sql, **every, **self.needs.included}
        self.shown_files = {name: _shortened(text) for name, text in files.items() if text.strip()}
        # A workload in Python can differ in more than its text.
        state = "" if self.uses_pgbench else f"{type(workload).__qualname__} {vars(workload)}"
        parts = (files, self.pgbench_options, self.publisher_settings, chosen, state)
        self.fingerprint = hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    @property
    def clients(self) -> int:
        return self.chosen_clients or (CLIENTS if self.uses_pgbench else 1)

    @property
    def work(self) -> int:
        """Roughly what a transaction takes, in rows."""
        return self.needs.work or self.workload.rows_per_transaction

    @property
    def has_rows_for_each_transaction(self) -> bool:
        return self.workload.load(1) != self.workload.load(1_000_000)

    @property
    def subscriber_settings(self) -> dict[str, str]:
        """Without commit timestamps, retain_dead_tuples would never look for a deleted row."""
        retains = is_on(self.subscription.get("retain_dead_tuples", "off"))
        return {"track_commit_timestamp": "on"} if retains else {}

    def runs_on(self, build: Build) -> bool:
        return build.has(self.needs.oldest_version, self.needs.catalog_columns)

    def too_old(self, label: str) -> str:
        oldest = self.needs.oldest_version
        return f"{label} is too old for a workload that needs PostgreSQL {oldest}"

    @property
    def is_uniform(self) -> bool:
        """Whether one transaction can stand for all: there is one script, which never branches."""
        texts = [text for text, _ in self.scripts.values()]
        return len(texts) == 1 and not _BRANCHES.search(texts[0])

    @property
    def transactions_source(self) -> str:
        """How an error names whatever makes the transactions."""
        return ", ".join(self.scripts) or self.source("pgbench" if self.uses_pgbench else "commit")

    def _needed_protocol(self) -> str | None:
        pipelines = any("\\startpipeline" in text for text, _ in self.scripts.values())
        return "extended" if pipelines and not self.workload.pgbench_options() else None

    def unset_variables(self) -> dict[str, str]:
        """The variables that some script uses and nothing sets, each with that script."""
        given = _GIVEN | set(
            re.findall(r"(?:-D|--define=)\s*(\w+)=", " ".join(self.pgbench_options))
        )
        found: dict[str, str] = {}
        for name, (text, _) in self.scripts.items():
            code = _NOT_SQL.sub("", text)
            used = set(re.findall(r"(?<!:):([^\W\d]\w*)", code))
            if re.search(r"\\[ga]set", code):  # which names those set, only the server knows
                used &= {"scale"}
            unset = used - given - set(re.findall(r"\\set(?:shell)?\s+(\w+)", code))
            found |= dict.fromkeys(sorted(unset), name)
        if any(
            option.startswith(("-s", "--scale", "-b", "--builtin"))
            for option in self.pgbench_options
        ):
            found.pop("scale", None)
        return found

    def variable_hints(self) -> list[str]:
        return [
            f"{script} uses :{name}, which is {'1' if name == 'scale' else 'undefined'}: to set "
            f"it, put `{name} = ...` under [variables] in workload.toml"
            for name, script in self.unset_variables().items()
        ]


def _shortened(text: str) -> str:
    """A dump of rows is no use in a report."""
    text = printable(text).strip()
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    return f"{text[:_SHOWN_CHARACTERS]}\n-- and {len(text) - _SHOWN_CHARACTERS:,} characters more"


def _lowered(values: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in values.items()}
