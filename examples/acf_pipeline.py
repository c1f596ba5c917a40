"""ACF before a scikit-learn model. It needs the sensitive columns at prediction time too."""

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairtrain

X, y, columns = fairtrain.load_dataset("compas")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = make_pipeline(
    fairtrain.ACFResidualizer(sensitive=["race", "sex"]), StandardScaler(), LogisticRegression()
).fit(X_train, y_train)

print(model[0].effects_)
# The whole pipeline is audited, so burden is in people's own features and not in residuals.
print(fairtrain.audit(model, X_test, y_test, X_train=X_train, methods=["spheres"], **columns))
