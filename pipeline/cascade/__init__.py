"""The cascade from a scan to its lumen."""
