"""Sources: the layouts that corpora come in."""
