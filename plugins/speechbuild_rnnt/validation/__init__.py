"""The parts of the `rnnt` check."""
