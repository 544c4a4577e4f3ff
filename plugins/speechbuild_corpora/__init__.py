"""Sources, which read the layouts that corpora come in, and `override`, which corrects rows."""
