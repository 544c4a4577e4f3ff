"""`speechbuild diff`: how one built dataset differs from another."""
