"""What a run shows and stores."""
