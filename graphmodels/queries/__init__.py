"""pgmpy's inference interface."""
