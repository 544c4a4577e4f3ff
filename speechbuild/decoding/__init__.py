"""Decodes spans of a recording, with libsndfile or FFmpeg, and tells bad data from good."""
