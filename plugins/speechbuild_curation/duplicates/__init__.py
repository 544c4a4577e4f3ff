"""The `dedupe` step: fingerprints, their index, and the choice among copies."""
