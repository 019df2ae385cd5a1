"""The file of accepted findings, as people really write it."""

import pytest

from pytest_parallel_apply.errors import UsageError
from pytest_parallel_apply.record import Known
from pytest_parallel_apply.settings import known_file

GOOD = '[[finding]]\nkey = "leak:apply_leak:Some \\"context\\""\nsize = 16\n\n'


def test_what_is_written_is_read_again_also_from_windows(tmp_path):
    cells = {"a+b-w0": 8, "c.sql-w4": 16}
    leak = Known('leak:apply_leak:Some "context"', 16, "t", "a\nnote", cells)
    count = Known("regression:survey:hot10-w0:apply_instructions", 1.2, function="hash_bytes")
    entries = (leak, count, Known("error:t.py::t"))
    text = known_file.text_of(entries).replace("\n", "\r\n")
    (tmp_path / "known.toml").write_bytes(text.encode("utf-8-sig"))
    assert known_file.read(tmp_path / "known.toml") == entries


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ('note = "x"\nkey = "leek:apply_leak:c"', "line 7: the key .* did you mean leak"),
        ('key = "speed:hot10"\nsize = 2', "line 6: the key 'speed:hot10' is malformed"),
        ('key = "leak:apply_leak:c"', "line 6: .* needs a size"),
        ('key = "leak:apply_leak:c"\nsize = "big"', "line 7: Expected `float"),
        ('key = "leak:apply_leak:c"\nsize = -1', "must be a number above 0"),
        ('key = "leak:apply_leak:c"\nsize = 2\ncells = {a-w0 = 0}', "must be a number above 0"),
        ('key = "stall:event_time:a"\nsize = 2\ncells = {a-w0 = 1}', "line 6: .* is no leak"),
        ('key = "leak:apply_leak:c"\ncells = {hot10 = 1}', "'hot10' in .* is no cell"),
        ('key = "error:t"\nnots = "x"', "line 7: .* unknown field `nots`"),
        ('key = "error:t"\nfunction = "f"', "line 6: .* takes no function"),
        (GOOD.partition("\n")[2], "line 6: .* is listed twice"),
        ("key = leak", r"at line 6"),
    ],
)
def test_a_malformed_entry_is_refused_with_its_line(tmp_path, entry, complaint):
    (tmp_path / "known.toml").write_text(f"{GOOD}[[finding]]\n{entry}\n")
    with pytest.raises(UsageError, match=complaint):
        known_file.read(tmp_path / "known.toml")
