"""The work of a build, as plain functions. Nothing here knows of Luigi."""
