_target_: fairtrain.Range
