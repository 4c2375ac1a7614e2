"""Solvers, one algorithm a file, over the packed form of a graph."""
