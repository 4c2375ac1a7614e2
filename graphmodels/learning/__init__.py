"""Fit group weights and shared tables to labelled examples."""
