name: adult
target: income
desired: ">50K"
sensitive: [sex, race, age_group]
fixed: [native_country, marital_status, relationship, capital_loss]
increase_only: [education_number, education_level]
higher_is_better: [education_number, education_level, capital_gain, hours_per_week]
either_way: [capital_loss]
count: [education_number, capital_gain, capital_loss, hours_per_week]
categorical: [sex, race, native_country, work_class, marital_status, occupation, relationship]
ordinal:
  - [age_group, "<25", "25-60", ">60"]
  - [education_level, Up to 8th grade, 9th-12th grade, HS-grad, Some-college, Assoc-voc, Assoc-acdm,
     Bachelors, Masters, Prof-school, Doctorate]
derived:
  - [education_level, education_number]
bounds:
  - [education_number, 1, 16]
