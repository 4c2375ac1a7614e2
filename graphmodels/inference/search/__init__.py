"""The search for a labelling that breaks no hard constraint."""
