"""Painting labels in a notebook. Only `widget` and `view` know of the browser."""
