"""Describes the plugins, for `speechbuild plugins`, for editors and for the manual."""
