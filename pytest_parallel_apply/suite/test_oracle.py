from collections.abc import Callable


def test_oracle(pa_oracle: Callable[..., object], scenario: str) -> None:
    """Serial and parallel apply both end with the publisher's rows, in its commit order."""
    pa_oracle(scenario)  # raises on a divergence
