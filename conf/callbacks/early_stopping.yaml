early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: loss/val
  patience: 10
