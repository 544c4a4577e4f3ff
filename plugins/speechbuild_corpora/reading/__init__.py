"""What the sources share: text files, tables, JSON, paths and commands."""
