"""Descriptors of regions."""
