"""How much of the NAWB gap each method leaves, at the same accuracy and approval rate."""
