"""Takes each partition through the steps: look up, compute what is missing, and store it."""
