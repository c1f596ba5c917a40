_target_: fairtrain.DemographicParity
