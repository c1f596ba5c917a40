gradient:
  _target_: fairtrain.recourse.searches.gradient.GradientSearch
