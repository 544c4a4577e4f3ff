"""`speechbuild init`: from a path to a first recipe."""
