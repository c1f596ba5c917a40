one_or_all:
  _target_: my_parts.OneOrAll
  steps: 16
