_target_: my_parts.LogCost
