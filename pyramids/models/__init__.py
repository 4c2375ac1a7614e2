"""From a structure and its scores to a factor graph. Nothing here does inference."""
