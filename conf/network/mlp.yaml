_target_: null  # the monotone MLP, whose widths are the key hidden
