name: oulad
target: result
desired: pass
sensitive: [sex]
fixed: [age_group, disability, region, deprivation_band]
lower_is_better: [previous_attempts, studied_credits]
either_way: [age_group, disability]
count: [previous_attempts, studied_credits]
categorical: [sex, disability, region, deprivation_band, highest_education, module, presentation]
ordinal:
  - [age_group, "0-35", "35-55", ">=55"]
