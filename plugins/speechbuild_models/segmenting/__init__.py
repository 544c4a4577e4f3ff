"""Cuts a recording into clips by its text.

In order: `listening` runs the model, `book` reads the text, `anchors` and `placing` find the text's
words among the heard letters, `phrases` and `verifying` keep what agrees, `clips` chooses the cuts,
and `leftovers` accounts for the rest.
"""
