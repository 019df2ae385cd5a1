from collections.abc import Mapping

from .shape import Shape


class Truncate(Shape):
    """Each transaction truncates a table and inserts N rows into it."""

    _stem, _usual_size, _feature = "truncate", 10, "TRUNCATE"
    _work_per_size = 10

    def schema(self) -> str:
        return "CREATE TABLE staging (id int PRIMARY KEY)"

    def scripts(self) -> Mapping[str, str]:
        refill = f"INSERT INTO staging SELECT generate_series(1, {self.size});"
        return {"refill": f"BEGIN;\nTRUNCATE staging;\n{refill}\nCOMMIT;"}
