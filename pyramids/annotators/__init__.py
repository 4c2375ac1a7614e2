"""Estimators: structure, features, scores, graph, solver."""
