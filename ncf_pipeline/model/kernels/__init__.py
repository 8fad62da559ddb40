"""The CPU's inner loops, compiled by Numba. Each runs on one thread and releases the GIL."""
