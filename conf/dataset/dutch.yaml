name: dutch
target: occupation
desired: high-level
sensitive: [sex]
fixed: [country_of_birth, age_group, household_position, household_size, marital_status]
increase_only: [education_level]
higher_is_better: [education_level]
either_way: [age_group]
categorical: [sex, household_position, household_size, country_of_birth, economic_status, industry,
              marital_status]
ordinal:
  - [age_group, "15-19", "20-24", "25-29", "30-34", "35-39", "40-44", "45-49", "50-54", "55-59",
     "60-64", "65-69", "70-74"]
  - [education_level, pre-primary, primary, lower secondary, upper secondary, post-secondary,
     tertiary]
