"""Short counterfactuals in round numbers, for a person to act on."""
