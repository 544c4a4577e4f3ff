"""The settled recipe: fingerprints, devices, and every path of a run."""
