from collections.abc import Mapping

from .shape import Shape


class Generated(Shape):
    """Each transaction inserts N rows with a generated column, which is published."""

    _stem, _usual_size, _feature = "generated", 1000, "publish_generated_columns"
    _oldest_version, _survey_size = 18, 300

    def schema(self) -> str:
        return """
            CREATE TABLE prices (net int, gross int GENERATED ALWAYS AS (net * 2) STORED);
            CREATE PUBLICATION chosen FOR TABLE prices WITH (publish_generated_columns = stored);
        """

    def subscriber(self) -> str:
        return "ALTER TABLE prices ALTER gross DROP EXPRESSION"

    def scripts(self) -> Mapping[str, str]:
        return {"insert": f"{self._lighter}INSERT INTO prices SELECT generate_series(1, :n);"}

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "publications": ["chosen"]}
