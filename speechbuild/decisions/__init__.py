"""What a person decided in a review: the file of decisions, and the clips that each is about."""
