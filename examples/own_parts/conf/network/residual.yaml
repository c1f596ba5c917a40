_target_: my_parts.Residual
width: 32
