"""The nearest legal row with a proof, as a mixed-integer programme for each person."""
