"""The PostgreSQL target.

Each exported table is a view over two tables, its slots. A row of the state table selects the live slot. An export
loads the other slot and updates that row in one transaction, which takes no lock that conflicts with a reader's. The
switch is ordinary row data, so a snapshot at any isolation level sees one whole revision. Replacing a view, renaming a
table or attaching a partition would not do: the catalog does not follow a reader's snapshot.
"""
