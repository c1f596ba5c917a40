"""Run directories: training a job into one, and comparing finished ones."""
