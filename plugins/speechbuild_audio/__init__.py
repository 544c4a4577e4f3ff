"""Steps that decode, cut and select audio."""
