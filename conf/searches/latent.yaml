latent:
  _target_: fairtrain.recourse.searches.latent.LatentClimb
