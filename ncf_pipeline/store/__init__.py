"""The store: version directories, the registry of their statuses, and the warehouse that is built from both."""
