"""The format of a dataset on disk, and how to read and verify one. Nothing here makes batches."""
