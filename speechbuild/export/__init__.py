"""`speechbuild export`: runs an exporter plugin, and puts what it wrote in place."""
