"""What the tests and the benchmarks both use. It has type annotations, and mypy checks it."""
