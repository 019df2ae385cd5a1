"""From builds and workloads to samples and gates."""
