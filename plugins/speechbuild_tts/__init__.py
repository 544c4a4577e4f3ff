"""Transforms for text-to-speech and voice conversion: priors, pitch, phonemes and speakers."""
