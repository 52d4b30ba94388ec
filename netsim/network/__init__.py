"""The link model. It does no I/O: time and messages go in, decisions come out."""
