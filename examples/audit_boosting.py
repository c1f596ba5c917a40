"""Audit a gradient-boosting model that fairtrain did not train."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import fairtrain

X, y, columns = fairtrain.load_dataset("german")  # columns: sensitive, desired, fixed, ...
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
text = make_column_selector(dtype_exclude="number")
model = make_pipeline(
    make_column_transformer((OrdinalEncoder(), text), remainder="passthrough"),
    HistGradientBoostingClassifier(max_iter=30),
).fit(X_train, y_train)

result = fairtrain.audit(model, X_test, y_test, X_train=X_train, y_train=y_train, **columns)
print(result)
print(result.agreement)
result.save("audit")
