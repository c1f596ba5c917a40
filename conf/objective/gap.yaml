_target_: fairtrain.Gap
