"""Steps that decode, change and select audio."""
