"""What `scripts/bench` runs. docs/performance.md has the methods and the results."""
