"""NAWBLoss in a PyTorch loop of your own."""

import torch
from sklearn.model_selection import train_test_split
from torch import nn

import fairtrain

X, y, _ = fairtrain.load_dataset("compas")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
groups = {"sensitive": ["race"], "desired": "no recidivism"}
torch.manual_seed(0)

nawb = fairtrain.NAWBLoss(X_train, y_train, **groups, fixed=["age"], drop=["sex"])
net = nn.Sequential(nn.Linear(nawb.n_inputs, 32), nn.ReLU(), nn.Linear(32, 1))
optimiser = torch.optim.Adam(net.parameters(), lr=0.01)
for rows in torch.randint(len(nawb.inputs), (600, 256)):
    logits = net(nawb.inputs[rows])[:, 0]
    loss = nn.functional.binary_cross_entropy_with_logits(logits, nawb.targets[rows])
    optimiser.zero_grad()
    (loss + 0.5 * nawb(net)).backward()
    optimiser.step()
accepted = nawb.predict(net, X_test)  # at the held approval rate

result = fairtrain.audit(
    net,
    X_test,
    y_test,
    X_train=X_train,
    **groups,
    methods=["gradient"],
    encoder=nawb.encoder,
    approval_rate=nawb.approval_rate,
)
print(f"{accepted.sum()} accepted\n{result}")  # see its reversals: this net is not monotone
