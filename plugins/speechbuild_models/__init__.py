"""Steps that run a speech model, and those that cut long recordings."""
