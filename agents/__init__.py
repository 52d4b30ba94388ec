"""What an agent computes: methods, mixers and local objectives."""
