"""Sweeps: one scenario over a grid of settings, methods and seeds."""

from netsim.sweep.running import SweepResult, run_sweep

__all__ = ["SweepResult", "run_sweep"]
