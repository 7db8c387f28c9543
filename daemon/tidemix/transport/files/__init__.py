"""The embedded side of the port: input files, and one SQLite store."""
