_target_: fairtrain.EqualOpportunity
