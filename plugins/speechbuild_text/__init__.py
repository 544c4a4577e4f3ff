"""Transcripts as tokens."""
