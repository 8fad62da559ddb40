"""From any source to staged, cleaned interactions.

`extraction` copies the sources through `loader` and `readers`, and stages the rows of one partition. `cleaning` turns
the staged rows into interactions, and returns the profile that the `validation` package checks.
"""
