"""The SQL of a built-in workload, for a reader."""

import inspect
import re


def tidy(text: str, is_sql: bool) -> str:
    """Without the indentation of the Python around it."""
    text = inspect.cleandoc(re.sub(r";(?=CREATE )", ";\n", text)).strip()
    is_unended = is_sql and not text.endswith((";", "gexec"))
    return f"{text};\n" if is_unended else f"{text}\n"
