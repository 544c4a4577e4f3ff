"""The cache: immutable, checksummed files that are renamed into place."""
