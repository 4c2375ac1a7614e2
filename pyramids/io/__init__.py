"""Images, masks and data sets on disk."""
