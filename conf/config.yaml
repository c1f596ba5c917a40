# Override any key on the command line, as in lambda_nawb=1 or trainer.devices=2.
defaults:
  - _self_
  - dataset: compas
  - network: mlp
  - cost: hybrid                      # or percentile; or range, the paper's min-max distance
  - objective: gap                    # or worst_group, equal_opportunity, demographic_parity
  - searches: [gradient, latent]      # what the regulariser trains against
  - callbacks: null
  - logger: null                      # one more, beside TensorBoard
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

task: classification     # or regression
lambda_nawb: null        # points of accuracy that the whole gap is worth, a list, or auto; 0.5 if left out
methods: [gradient, latent, nn]   # what judges the result; also mo, rt, cchvae, spheres
penalty: {}              # the regulariser's constants, as in penalty.steps=600
cost_weights: null       # [[debt, 2]] makes a change of debt twice as costly
monotone: true           # false: infer no direction, and leave out a built-in dataset's
max_accuracy_drop: null  # the budget, in points; at most 1 if none of these three is set
max_auc_drop: null
max_bad_rate_rise: null  # among the approved
approval_rate: null      # your operating point, or
threshold: null          # the probability above which the reference accepts; 0.5 if left out
impact_against: null     # [[sex, Male]]; the most approved group if left out

incumbent: null          # the model in use: its file, or the column of its past scores
incumbent_accept: null   # the side of its threshold that is accepted: above, at_least, below, at_most
incumbent_inputs: null   # the columns that it reads, if it keeps no names
incumbent_trust: null    # the types to allow in a .skops file

use_sensitive: false
acf: false
reweight: false
reject_option: false

seed: 0
n_seeds: 1               # initialisations on one split
n_splits: 1              # splits, with a run each and a pooled comparison
n_folds: 1               # 5 tests every row once, and pools the folds
frontier: true           # false trains only the reference and the requested lambda_nawb
hidden: [32, 32]
epochs: 50
batch_size: null         # from the number of rows if left out
learning_rate: 0.008
weight_decay: null       # from the number of rows if left out

output_dir: null         # runs/<dataset>-<fingerprint> if left out

trainer:
  accelerator: cpu       # or gpu
  devices: 1             # more than one: DDP
  num_nodes: 1
  strategy: auto         # ddp if srun or torchrun starts the processes
  max_members: null      # models in one stack; from their size if left out
  search_every: null     # epochs between the curves' searches; ten points if left out

# conf/dataset/<name>.yaml, a YAML of your own, or overrides fill these in.
dataset:
  name: null
  file: null
  corrected: null        # false: German and Diabetes as the paper has them
  path: null
  target: null
  desired: null
  regression_target: null
  sensitive: null
  fixed: null
  increase_only: null
  decrease_only: null
  higher_is_better: null # inferred from the training rows if left out
  lower_is_better: null
  either_way: null
  drop: null
  real: null
  count: null
  categorical: null
  ordinal: null          # [[education, school, college, degree]]
  bounds: null           # [[income, 0, 80000]]
  edges: null            # [[age, 25, 60]]
  missing: null          # [[debt, -9]]: codes that mean a blank
  dummies: null          # [[home, owns, rents]]: 0-or-1 columns of one category; most are found
  derived: null          # [[ratio, debt/income]]: columns that follow others; exact ones are found
  step_size: null        # [[income, 500]]
  largest_change: null   # [[income, 5000]]
  weight: null           # the column of the rows' weights
  val_size: null         # 0.2 if left out
  test_size: null        # 0.2 if left out
  val_path: null
  test_path: null
  split_by_date: null
  split_by_person: null
  encoding: null
  separator: null
  decimal: null
  sheet: null

# fairtrain keeps its own directories, so Hydra writes none.
hydra:
  run: {dir: .}
  sweep: {subdir: .}
  output_subdir: null
  job: {name: fairtrain, chdir: false}
