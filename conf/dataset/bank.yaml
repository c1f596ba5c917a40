name: bank
target: deposit
desired: subscribed
sensitive: [age_group, marital_status]
# The bank's calls are not the client's to change.
fixed: [contact_type, contact_day, contact_month, campaign_contacts, days_since_previous_contact,
        previous_contacts, previous_outcome]
increase_only: [education]
higher_is_better: [education, balance, contact_seconds]
lower_is_better: [in_default, housing_loan, personal_loan, campaign_contacts]
either_way: [contact_day, days_since_previous_contact, previous_contacts]
count: [balance, contact_day, contact_seconds, campaign_contacts, days_since_previous_contact,
        previous_contacts]
categorical: [marital_status, job, contact_type, contact_month, previous_outcome]
ordinal:
  - [age_group, "<25", "25-60", ">60"]
  # "unknown" comes first, so that nobody's education can rise to it.
  - [education, unknown, primary, secondary, tertiary]
  - [in_default, "no", "yes"]
  - [housing_loan, "no", "yes"]
  - [personal_loan, "no", "yes"]
bounds:
  - [contact_day, 1, 31]
