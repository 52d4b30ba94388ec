"""The round protocol of one agent. It does no I/O."""
