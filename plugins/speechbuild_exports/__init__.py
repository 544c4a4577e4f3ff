"""Exporters for other speech toolkits, a module for each format."""
