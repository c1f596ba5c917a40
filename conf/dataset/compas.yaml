name: compas
target: two_year_outcome
desired: no recidivism
sensitive: [race, sex]
fixed: [age]
higher_is_better: [age]
lower_is_better: [priors_count, juvenile_felonies, juvenile_misdemeanors, juvenile_other,
                  charge_degree]
count: [age, priors_count, juvenile_felonies, juvenile_misdemeanors, juvenile_other]
categorical: [race, sex]
ordinal:
  - [charge_degree, misdemeanor, felony]
