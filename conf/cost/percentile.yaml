_target_: fairtrain.Percentile
