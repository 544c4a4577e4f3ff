"""Whisper, for `transcribe` and `check_text`."""
