"""From sources to rows: scan, hash, assign splits, and partition."""
