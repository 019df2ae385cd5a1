from collections.abc import Callable


def test_event(pa_event: Callable[[str], None], script: str) -> None:
    """No build reacts later than the baseline, and each ends with the publisher's rows."""
    pa_event(script)  # raises on a finding
