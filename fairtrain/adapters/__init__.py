"""Other people's models. Each is asked about rows exactly as its owner would give them to it."""
