"""The benchmarks behind docs/performance.md. Each compares two things in one run on one machine."""
