"""Bounds and estimates of log Z."""
