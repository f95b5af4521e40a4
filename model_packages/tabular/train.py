"""Trains the weights beside this file on Fisher's Iris data: python train.py"""

import json

import torch
from model import HERE, NORMALISATION, WEIGHTS, build_network
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

SEED = 0


def main() -> None:
    torch.manual_seed(SEED)
    iris = load_iris()
    rows, species = torch.tensor(iris.data, dtype=torch.float32), torch.tensor(iris.target)
    train, held_out = train_test_split(
        range(len(rows)), test_size=0.3, stratify=iris.target, random_state=SEED
    )
    mean, std = rows[train].mean(dim=0), rows[train].std(dim=0)
    rows = (rows - mean) / std

    network = build_network()
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=0.001)
    for _ in range(300):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(rows[train]), species[train]).backward()
        optimiser.step()

    torch.save(network.state_dict(), HERE / WEIGHTS)
    names = iris.target_names.tolist()
    parameters = {"mean": mean.tolist(), "std": std.tolist(), "class_names": names}
    (HERE / NORMALISATION).write_text(json.dumps(parameters, indent=2) + "\n")
    right = network(rows[held_out]).argmax(dim=1) == species[held_out]
    print(f"{right.sum()} of {len(right)} held-out flowers right")


if __name__ == "__main__":
    main()
