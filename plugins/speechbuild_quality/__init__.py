"""Scores for how a clip sounds: `quality`, which needs no model, and `mos`, which runs one."""
