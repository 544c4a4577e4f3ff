"""Long-lived worker processes, around one Luigi scheduler in their parent."""
