"""Conversion to and from pgmpy, networkx and model files."""
