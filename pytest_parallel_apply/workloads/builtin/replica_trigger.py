from .bulk import BulkInsert


class ReplicaTrigger(BulkInsert):
    """Each transaction inserts N rows, which an AFTER trigger on the subscriber logs."""

    _stem, _usual_size, _feature = "replica_trigger", 100, "triggers in the apply worker"

    def subscriber(self) -> str:
        return """
            CREATE TABLE audit (id bigint);
            CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO public.audit VALUES (NEW.id);
                RETURN NULL;
            END $$;
            CREATE TRIGGER audit AFTER INSERT ON readings FOR EACH ROW EXECUTE FUNCTION audit();
            ALTER TABLE readings ENABLE REPLICA TRIGGER audit;
        """
