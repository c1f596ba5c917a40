name: student
target: result
desired: pass
regression_target: final_grade
drop: [final_grade]  # The result is read off it.
sensitive: [sex, age_group]
# A pupil does not choose their family, home, school or past support.
fixed: [school, address, family_size, parents_live, mother_education, father_education, mother_job,
        father_job, school_reason, attended_nursery, school_support, family_support, activities,
        in_relationship]
higher_is_better: [mother_education, father_education, paid_classes, wants_higher_education,
                   internet]
lower_is_better: [travel_time_band, past_failures, going_out]
either_way: [school, address, family_size, parents_live, attended_nursery, school_support,
             family_support, activities, in_relationship]
count: [travel_time_band, past_failures, going_out]
categorical: [sex, age_group, school, address, family_size, parents_live, mother_job, father_job,
              school_reason, school_support, family_support, activities, attended_nursery,
              in_relationship]
ordinal:
  - [mother_education, no schooling, 4th grade, 5th-9th grade, secondary, higher]
  - [father_education, no schooling, 4th grade, 5th-9th grade, secondary, higher]
  - [paid_classes, "no", "yes"]
  - [wants_higher_education, "no", "yes"]
  - [internet, "no", "yes"]
bounds:
  - [travel_time_band, 1, 4]
  - [going_out, 1, 5]
