"""TTS features on one frame grid: log-mel, energy and pitch."""
