"""Train your own network against your own cost and search, in your own Trainer."""

from my_parts import LogCost, OneOrAll, Residual
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint

import fairtrain

parts = {"network": Residual, "cost": LogCost(), "searches": ["nn", OneOrAll()]}
fairtrain.check_part(parts["cost"])
fairtrain.check_part(parts["searches"][1])

X, y, columns = fairtrain.load_dataset("compas")
data = fairtrain.FairDataModule(X, y, **columns)
module = fairtrain.FairModule(data, lambda_nawb=0.5, methods=["one_or_all"], **parts)
best = ModelCheckpoint(monitor="loss/val")
Trainer(max_epochs=25, callbacks=[EarlyStopping("loss/val"), best]).fit(module, data)

# A checkpoint holds weights and no code, so the parts are given again.
module = fairtrain.FairModule.load_from_checkpoint(best.best_model_path, data=data, **parts)
model = fairtrain.FairClassifier.from_module(module)
print(fairtrain.audit(model, *data.split("test"), methods=["gradient", OneOrAll()]))
model.save("model.safetensors")  # fairtrain.load("model.safetensors", network=Residual)
