name: german
target: credit_risk
desired: good
sensitive: [age]
edges: [[age, 26]]
fixed: [personal_status]
lower_is_better: [credit_amount, duration_months, unemployed]
count: [age, credit_amount, duration_months]
categorical: [personal_status, purpose, installment_rate, housing]
ordinal:
  - [unemployed, "no", "yes"]
