_target_: fairtrain.Hybrid
