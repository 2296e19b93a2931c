"""Speed and scale, measured against the targets in docs/benchmarks.md."""
