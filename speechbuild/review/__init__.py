"""`speechbuild review`: a page for listening to a dataset's clips, and for deciding on them."""
