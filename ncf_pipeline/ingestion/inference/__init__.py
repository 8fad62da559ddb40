"""Infer what a source's columns and ids mean from their values, and ask where that is ambiguous.

`value_profile` summarizes a sample of each column. The other modules turn such summaries into `Question`s, which stop
a run, and whose proposed answers `ncf init` writes.
"""
