"""From finished rows to a staged dataset: layout, tars, index and description."""
