"""A module for each library, with ``build(problem, method, **settings) -> Search``."""
