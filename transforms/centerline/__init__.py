"""Centerline trees from masks."""
