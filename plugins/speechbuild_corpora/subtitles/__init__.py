"""The `subtitles` source: from files of timed text to spans of their audio."""
