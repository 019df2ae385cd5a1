from collections.abc import Mapping

from .shape import Shape


class TwoPhase(Shape):
    """Each transaction inserts N rows, is prepared, and is then committed."""

    _stem, _usual_size, _feature = "two_phase", 10, "two-phase commit"

    def schema(self) -> str:
        return "CREATE TABLE transfers (id bigserial PRIMARY KEY, amount int)"

    def scripts(self) -> Mapping[str, str]:
        return {
            "transfer": f"""BEGIN;
                INSERT INTO transfers (amount) SELECT generate_series(1, {self.size});
                PREPARE TRANSACTION 'transfer :client_id';
                COMMIT PREPARED 'transfer :client_id';"""
        }

    def pgbench_options(self) -> tuple[str, ...]:
        return ()  # the name of a prepared transaction cannot be a parameter

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "subscription": {"two_phase": True}}
