"""Scans as volumes: reading, resampling, the aortic root and the pre-segmentation."""
