"""Reading data sets and splitting them among agents."""
