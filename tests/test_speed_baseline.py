"""The PyTorch program that the benchmark times must do the same work as the authors'."""

from pathlib import Path

import numpy as np
import pytest

import beta_darts_jax as bd

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("variant", ["released", "tuned"])
def test_it_matches_the_authors_program(variant, float64):
    from experiments.speed import torch_baseline

    reference = np.load(Path(__file__).parent / "data" / "nasbench201_parity.npz")
    net = torch_baseline.Supernet(4, 2).double()
    values = torch.tensor(reference["weights"]).double()
    pieces = values.split([weight.numel() for weight in net.parameters()])
    for weight, piece, shape in zip(net.parameters(), pieces, reference["shapes"], strict=True):
        tensor = piece.reshape([int(side) for side in shape.split("x")])
        order = {4: (3, 2, 0, 1), 2: (1, 0), 1: (0,)}[tensor.ndim]
        weight.data = tensor.permute(order).contiguous()
    alpha = torch.tensor(reference["alpha/cell"], requires_grad=True)
    step = torch_baseline.make_step(net, alpha, variant, strength=5.0, flood_level=2.2)

    def batch(kind, index):
        images = bd.normalize(reference[f"{kind}_images"][index], bd.load_images().preprocessing)
        labels = reference[f"{kind}_labels"][index]
        return torch.tensor(np.array(images)).permute(0, 3, 1, 2), torch.tensor(labels)

    losses = [step(batch("train", index), batch("valid", index)).item() for index in range(3)]
    np.testing.assert_allclose(losses, reference["flooded/train_loss"], atol=1e-9, rtol=0)
    np.testing.assert_allclose(alpha.detach(), reference["flooded/alpha"][-1], atol=1e-9, rtol=0)
