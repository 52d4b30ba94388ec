"""Graphs, mixing weights and their spectrum."""
