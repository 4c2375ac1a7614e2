"""Partitions of an image into regions: levels, pyramids, block grids and combinatorial maps."""
