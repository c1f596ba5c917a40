"""The study of Kuratomi et al., "Measuring the Burden of (Un)fairness Using Counterfactuals"."""
