"""Train on a CSV of your own, explain a rejection, and save the model."""

import pandas as pd
from sklearn.model_selection import train_test_split

import fairtrain

# A stand-in for your file.
X, y, _ = fairtrain.load_dataset("compas")
X.assign(outcome=y).to_csv("people.csv", index=False)

table = pd.read_csv("people.csv")
X, y = table.drop(columns="outcome"), table["outcome"]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = fairtrain.FairClassifier(
    sensitive=["race", "sex"],
    desired="no recidivism",
    fixed=["age"],
    lower_is_better=[
        "priors_count",
        "juvenile_felonies",
        "juvenile_misdemeanors",
        "juvenile_other",
    ],
).fit(X_train, y_train)

print(fairtrain.audit(model, X_test, y_test, methods=["gradient", "nn"]))
print(model.counterfactuals(X_test.head(10), in_words=True).cf_changes)
model.save("model.safetensors")
