"""Reading data, and dealing it to the agents."""

#: The most coordinates of x.
MAX_DIMENSION = 200_000_000
