_target_: fairtrain.WorstGroup
