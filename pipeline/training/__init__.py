"""Data and plumbing for the bundle's training configs."""
