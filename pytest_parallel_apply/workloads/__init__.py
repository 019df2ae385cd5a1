"""What the publisher commits. Workloads are text only; `measure` runs them."""
