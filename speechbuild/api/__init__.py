"""The five kinds of plugin, and the values that they exchange with the core."""
