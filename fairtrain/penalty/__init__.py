"""The regulariser, in plain torch."""
