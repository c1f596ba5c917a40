"""Training stacks of networks against NAWB."""
