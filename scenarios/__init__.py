"""Ready scenarios and scenario scripts."""
