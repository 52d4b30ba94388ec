"""Room for a run's sockets among the process's open files."""

import resource


def reserve_descriptors(workers: int) -> None:
    """Raises OSError if there cannot be enough to talk to this many workers."""
    needed = 4 * workers + 128
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise OSError(f"{workers} workers need {needed} open files, and the limit is {hard}. Use fewer.")
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
