"""The parts of `ncf init`: profiling a source, describing it, and rendering its config."""
