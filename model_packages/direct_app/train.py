"""Trains the weights beside this file on Alpaydin and Kaynak's digits: python train.py"""

import torch
from model import WEIGHTS, build_network
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

SEED = 0


def main() -> None:
    torch.manual_seed(SEED)
    data = load_digits()
    drawings, digits = torch.tensor(data.data, dtype=torch.float32), torch.tensor(data.target)
    train, held_out = train_test_split(
        range(len(digits)), test_size=0.3, stratify=data.target, random_state=SEED
    )

    network = build_network()
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(15):
        for batch in torch.tensor(train)[torch.randperm(len(train))].split(64):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(drawings[batch]), digits[batch]).backward()
            optimiser.step()

    torch.save(network.eval().state_dict(), WEIGHTS)
    right = network(drawings[held_out]).argmax(dim=1) == digits[held_out]
    print(f"{right.sum()} of {len(right)} held-out digits right")


if __name__ == "__main__":
    main()
