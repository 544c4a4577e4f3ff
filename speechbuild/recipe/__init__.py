"""Reads a recipe, and refuses a wrong one with its file, its line and a suggestion."""
