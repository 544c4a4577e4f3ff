"""What a build would do, and why. Nothing here writes to the cache or the output."""
