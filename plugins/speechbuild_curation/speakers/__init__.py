"""The `find_speakers` step: clustering voices, and naming them."""
