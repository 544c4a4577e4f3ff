"""The shard writer."""
