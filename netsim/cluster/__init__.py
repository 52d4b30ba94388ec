"""Runs across machines or containers: the coordinator, its workers, and what joins them."""
