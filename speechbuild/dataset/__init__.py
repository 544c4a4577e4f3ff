"""The dataset on disk, and the reader for it."""
