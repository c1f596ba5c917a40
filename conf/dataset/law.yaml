name: law
target: bar_exam
desired: passed
sensitive: [race, sex]
fixed: [family_income, enrollment]
higher_is_better: [lsat, undergraduate_gpa, first_year_gpa_z, cumulative_gpa_z, first_year_decile,
                   third_year_decile]
either_way: [enrollment]
real: [lsat, undergraduate_gpa, first_year_gpa_z, cumulative_gpa_z]
count: [first_year_decile, third_year_decile]
categorical: [sex, race, enrollment, family_income, school_tier]
bounds:
  - [first_year_decile, 1, 10]
  - [third_year_decile, 1, 10]
