"""Agreement between a result and its label."""
