"""Decides what a recipe leaves unsaid about a list, from the list's first rows."""
