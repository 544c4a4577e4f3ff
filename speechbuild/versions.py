"""The declared versions of the core, which stand for its code in cache keys.

Raise one when a change gives other results, and run `make versions`. tests/versions fails when the
results change and the version does not. The built-in plugins have a `version` each.
"""

#: Resampling, and audio as it is stored and read back. In the key of whatever touches audio.
AUDIO = 1
#: What steps and statistics are given, and what is kept of their results. In every key.
STEPS = 2
#: The members of a sample, and the order of the samples in a shard.
SHARDS = 1
#: Which samples ship, and the files that describe them. Raising it redoes no step and no shard.
DATASET = 2
