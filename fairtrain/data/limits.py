"""The largest input that fairtrain takes. Anything larger is refused before work starts."""

MAX_ROWS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CATEGORIES = 500
MAX_CLASSES = 100
MAX_GROUPS = 100
MAX_INTERSECTIONS = 500
MAX_ENCODED_WIDTH = 5_000
MAX_ENCODED_CELLS = 2_000_000_000
MIN_STORED_ROWS = 5  # behind any level or value that a saved model holds
