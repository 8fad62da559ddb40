"""One module for each kind of export target. `base` defines the interface."""
