"""Questions about a few variables, which need only a part of the graph."""
