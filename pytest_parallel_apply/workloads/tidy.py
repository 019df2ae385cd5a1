"""The SQL of a built-in workload, for a reader."""

import inspect
import re


def tidy(text: str, is_sql: bool) -> str:
    """Without the indentation of the Python around it."""
    text = inspect.cleandoc(re.sub(r";(?=CREATE )", ";\n", text)).strip()
    return f"{text}{';' * (is_sql and not text.endswith((';', 'gexec')))}\n"
