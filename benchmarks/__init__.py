"""Benchmarks against other libraries. Run each as ``python -m benchmarks.<name>``."""
