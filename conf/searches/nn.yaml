nn:
  _target_: fairtrain.recourse.searches.neighbours.NearestNeighbour
