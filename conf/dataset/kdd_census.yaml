name: kdd_census
target: income
desired: ">50K"
sensitive: [sex, race]
fixed: [age, capital_loss, wage_per_hour]  # the salaried have an hourly wage of 0
higher_is_better: [capital_gain, dividends, weeks_worked]
either_way: [age, capital_loss, wage_per_hour]
count: [age, wage_per_hour, capital_gain, capital_loss, dividends, weeks_worked]
categorical: [sex, race, industry, occupation]
bounds:
  - [weeks_worked, 0, 52]
