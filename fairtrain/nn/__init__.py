"""Networks: our stacked MLP, and the reading of users' own."""
