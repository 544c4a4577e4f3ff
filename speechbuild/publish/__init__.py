"""From a staged dataset to the output: compare, check, rename into place, and record."""
