"""Measurement, out of band: metrics, the verdict and its diagnosis."""
