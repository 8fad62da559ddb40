"""The steps of a run, one module each. A step takes the results of earlier steps, and returns its own.

Results are small records. Tables and weights are passed as files in the partition's staging directory.
"""
