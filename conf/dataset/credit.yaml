name: credit
target: next_month
desired: no default
sensitive: [sex, marital_status, education]
fixed: [age_group, largest_bill]
higher_is_better: [largest_payment, latest_payment, months_paid_above_bill, months_low_spending]
lower_is_better: [latest_bill, months_high_spending, overdue_spells, total_months_overdue,
                  ever_overdue]
either_way: [age_group, largest_bill]
count: [largest_bill, largest_payment, latest_bill, latest_payment, months_paid_above_bill,
        months_low_spending, months_high_spending, overdue_spells, total_months_overdue]
categorical: [sex, marital_status]
derived:
  - [ever_overdue, overdue_spells]
ordinal:
  - [education, Other, HS, University, Graduate]
  - [age_group, "<25", "25-39", "40-59", ">=60"]
  - [ever_overdue, "no", "yes"]
bounds:
  - [months_paid_above_bill, 0, 6]
  - [months_low_spending, 0, 6]
  - [months_high_spending, 0, 6]
  - [overdue_spells, 0, 3]
