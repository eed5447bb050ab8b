"""A seeded simulator of coronary CT angiography with known truth."""
