"""The spatial HMM, as a model over grids of observation vectors."""
