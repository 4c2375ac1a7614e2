"""Fit group weights, shared tables and the coefficients of features to labelled examples."""
