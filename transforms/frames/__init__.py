"""Frames cut across a tree, and the way back."""
