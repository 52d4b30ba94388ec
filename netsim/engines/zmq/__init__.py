"""Real time and real sockets: a coordinator, and workers that host the agents."""
