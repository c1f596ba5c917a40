name: diabetes
target: within_30_days
desired: not readmitted
sensitive: [sex]
fixed: [race, age_group, procedures, diabetes_medication]
lower_is_better: [days_in_hospital, medications, emergency_visits]
either_way: [age_group, procedures, diabetes_medication]
count: [days_in_hospital, procedures, medications, emergency_visits]
categorical: [sex, race, a1c_result, metformin, chlorpropamide, glipizide, rosiglitazone, acarbose,
              miglitol, diabetes_medication]
ordinal:
  - [age_group, "0-19", "20-39", "40-59", "60-79", "80-99"]
