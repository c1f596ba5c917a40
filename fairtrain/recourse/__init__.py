"""Searches for the nearest legal row that a decision accepts."""
