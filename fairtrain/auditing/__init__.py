"""Auditing any classifier."""
