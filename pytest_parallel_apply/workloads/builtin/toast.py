from collections.abc import Mapping

from .shape import Shape


class _Toast(Shape):
    _largest_size = 10_000
    _work_per_size = 0.5

    @property
    def rows_per_transaction(self) -> int:
        return 1

    def schema(self) -> str:
        return """CREATE TABLE documents (id int PRIMARY KEY, version int, body text);
            ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;"""

    def load(self, transactions: int) -> str:
        return f"INSERT INTO documents SELECT generate_series(1, 20), 0, {self._body};"

    @property
    def _body(self) -> str:
        return f"repeat(md5(random()::text), {self.size * 32})"

    def _update(self, change: str) -> Mapping[str, str]:
        return {"update": f"\\set id random(1, 20)\nUPDATE documents SET {change} WHERE id = :id;"}


class ToastChanged(_Toast):
    """Each transaction replaces a value of N kB that is stored out of line."""

    _stem, _usual_size, _feature = "toast_changed", 32, "reassembling and storing TOAST values"

    def scripts(self) -> Mapping[str, str]:
        return self._update(f"body = {self._body}")


class ToastUnchanged(_Toast):
    """Each transaction updates a row, but not its value of N kB that is stored out of line."""

    _stem, _usual_size, _feature = "toast_unchanged", 32, "leaving TOAST values alone"

    def scripts(self) -> Mapping[str, str]:
        return self._update("version = version + 1")
