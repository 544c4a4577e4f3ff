"""Runs a build's Luigi tasks: in this process, on worker processes, or on a cluster."""
