"""One module for each kind of source. `base` defines the reader interface, and `registry` selects the reader."""
