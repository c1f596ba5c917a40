"""Short reasons for a boosted model, beside treecf and DiCE."""
