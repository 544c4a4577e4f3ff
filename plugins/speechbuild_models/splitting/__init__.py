"""Cuts long recordings at their pauses: find the speech, then choose the spans."""
