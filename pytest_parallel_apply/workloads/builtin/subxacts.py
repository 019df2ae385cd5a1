from collections.abc import Mapping

from .shape import SPILL, Shape


class Subxacts(Shape):
    """Each transaction has N subtransactions that insert a row, and is spilled to disk."""

    _stem, _usual_size, _feature = "subxacts", 4000, "many subtransactions"
    _survey_size = 600
    _options = SPILL

    def schema(self) -> str:
        return """
            CREATE TABLE tally (n int);
            CREATE FUNCTION fill(count int, undone_every int) RETURNS void LANGUAGE plpgsql AS $$
            BEGIN FOR i IN 1..count LOOP
                BEGIN
                    INSERT INTO tally VALUES (i);
                    IF i % undone_every = 0 THEN RAISE division_by_zero; END IF;
                EXCEPTION WHEN division_by_zero THEN NULL;
                END;
            END LOOP; END $$;
        """

    def scripts(self) -> Mapping[str, str]:
        return {"fill": f"{self._lighter}SELECT fill(:n, NULL);"}


class SubxactsStreamed(Subxacts):
    """Each transaction has N subtransactions, rolls back one in ten, and is streamed."""

    _stem, _usual_size, _feature = "subxacts_streamed", 1000, "savepoints in streamed transactions"

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "subscription": {}}

    def scripts(self) -> Mapping[str, str]:
        return {"fill": f"{self._lighter}SELECT fill(:n, 10);"}
