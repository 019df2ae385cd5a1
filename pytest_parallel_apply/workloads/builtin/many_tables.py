from collections.abc import Mapping

from .shape import Shape


class ManyTables(Shape):
    """Each transaction inserts a row into each of N tables."""

    _stem, _usual_size, _feature = "many_tables", 100, "the caches of relations"
    _largest_size = 2000
    _work_per_size = 2
    _before = ""  # SQL that changes the catalog, in which :turn is 0 and 1 in turns

    def schema(self) -> str:
        tables = "".join(f"CREATE TABLE t{n} (n int);" for n in range(self.size))
        inserts = "".join(f"INSERT INTO t{n} VALUES (1);" for n in range(self.size))
        return f"""{tables}
            CREATE FUNCTION touch() RETURNS void LANGUAGE plpgsql AS $$ BEGIN {inserts} END $$;
            CREATE TABLE bystander (n int);
            CREATE PUBLICATION bystander_0;
            CREATE SCHEMA bystander_0;"""

    def scripts(self) -> Mapping[str, str]:
        turns = "\\set turn :pa_first % 2\n\\set other 1 - :turn\n\\set pa_first :pa_first + 1\n"
        return {"touch": f"{turns}{self._before}\nSELECT touch();"}

    def pgbench_options(self) -> tuple[str, ...]:
        return ()  # variables are part of names here, so nothing can be prepared


class DdlTable(ManyTables):
    """Each transaction inserts into N tables. Before it, an unrelated table is altered and
    analyzed.
    """

    _stem, _feature = "ddl_table", "invalidation of one relation"
    _before = "ALTER TABLE bystander SET (fillfactor = 9:turn); ANALYZE bystander;"


class DdlPublication(ManyTables):
    """Each transaction inserts into N tables. Before it, an unrelated publication is renamed."""

    _stem, _feature = "ddl_publication", "invalidation by a publication"
    _before = "ALTER PUBLICATION bystander_:turn RENAME TO bystander_:other;"


class DdlSchema(ManyTables):
    """Each transaction inserts into N tables. Before it, an unrelated schema is renamed."""

    _stem, _feature = "ddl_schema", "invalidation by a schema"
    _before = "ALTER SCHEMA bystander_:turn RENAME TO bystander_:other;"


class DdlTempTable(ManyTables):
    """Each transaction inserts into N tables, and makes a temporary table. Four clients run."""

    _stem, _usual_size = "ddl_temp_table", 20
    _feature = "invalidations passed between open transactions"

    def scripts(self) -> Mapping[str, str]:
        temporary = "CREATE TEMP TABLE scratch (n int) ON COMMIT DROP;"
        return {"touch": f"BEGIN;\nSELECT touch();\n{temporary}\nCOMMIT;"}

    def workload_options(self) -> Mapping[str, object]:
        return {"clients": 4}
