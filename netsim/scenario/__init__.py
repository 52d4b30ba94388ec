"""The scenario file: its schema, and reading it."""
