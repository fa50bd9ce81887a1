"""The PyTorch programs that the benchmark times must do the same work as the authors'."""

import copy
from pathlib import Path

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.genotypes.darts import PUBLISHED

torch = pytest.importorskip("torch")

from experiments.speed.torch_baseline import (  # noqa: E402
    darts_network,
    darts_supernet,
    nasbench201,
    steps,
)

cross_entropy = torch.nn.functional.cross_entropy
each_variant = pytest.mark.parametrize("variant", ["released", "tuned"])
pytestmark = pytest.mark.usefixtures("float64")


def main_weights(net):
    return [w for name, w in net.named_parameters() if not name.startswith("auxiliary")]


def load(name, net):
    """The authors' results. `net` gets their weights, in float64."""
    reference = np.load(Path(__file__).parent / "data" / f"{name}.npz")
    weights = main_weights(net.double())
    pieces = torch.tensor(reference["weights"]).double().split([w.numel() for w in weights])
    for weight, piece, shape in zip(weights, pieces, reference["shapes"], strict=True):
        tensor = piece.reshape([int(side) for side in shape.split("x")])
        order = {4: (3, 2, 0, 1), 2: (1, 0), 1: (0,)}[tensor.ndim]
        weight.data.copy_(tensor.permute(order))
    return reference


def batch(reference, kind, index=0):
    images = bd.normalize(reference[f"{kind}_images"][index], bd.load_images().preprocessing)
    labels = reference[f"{kind}_labels"][index]
    return torch.tensor(np.array(images)).permute(0, 3, 1, 2), torch.tensor(labels)


def both_cells(reference, key):
    return torch.tensor(np.stack([reference[f"{key}/normal"], reference[f"{key}/reduce"]]))


def assert_close(actual, expected):
    np.testing.assert_allclose(torch.as_tensor(actual).detach(), expected, atol=1e-9, rtol=0)


def assert_same_pass(net, logits, labels, reference):
    loss = cross_entropy(logits, labels)
    loss.backward()
    assert_close(logits, reference["logits"])
    assert_close(loss, reference["loss"])
    assert_close(torch.stack([w.grad.norm() for w in main_weights(net)]), reference["grad_norms"])


def assert_first_sgd_step(before, loss, after, clip=5):
    """`after` is `before`, moved down the gradient of `loss` with a clip on the weights alone."""
    weights = torch.cat([w.detach().flatten() for w in before.parameters()])
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, before.parameters())])
    assert gradient.norm() > clip
    expected = weights - 0.025 * (gradient * clip / (gradient.norm() + 1e-6) + 3e-4 * weights)
    assert_close(torch.cat([w.flatten() for w in after.parameters()]), expected)


@each_variant
def test_the_nasbench201_search_matches_the_authors(variant):
    net = nasbench201.Supernet(4, 2)
    reference = load("nasbench201_parity", net)
    alpha = torch.tensor(reference["alpha/cell"], requires_grad=True)
    step = steps.make_search_step(net, alpha, variant, strength=5.0, flood_level=2.2)

    losses = [step(batch(reference, "train", i), batch(reference, "valid", i)) for i in range(3)]
    assert_close(torch.stack(losses), reference["flooded/train_loss"])
    assert_close(alpha, reference["flooded/alpha"][-1])


@each_variant
def test_the_darts_supernet_matches_the_authors(variant):
    net = darts_supernet.Supernet(2, 5)
    reference = load("darts_supernet", net)
    alpha = both_cells(reference, "alpha").requires_grad_()
    images, labels = batch(reference, "train")

    logits = steps.forward_of(net, variant)(images, alpha.softmax(-1))
    assert_same_pass(net, logits, labels, reference)
    assert_close(alpha.grad, both_cells(reference, "alpha_grad"))


@each_variant
def test_the_darts_step_decays_28_rows_and_clips_only_the_weights(variant, monkeypatch):
    monkeypatch.setattr(steps, "CLIP_NORM", 1)  # This gradient's norm is below 5.
    net = darts_supernet.Supernet(2, 5)
    reference = load("darts_supernet", net)
    before, first = copy.deepcopy(net), both_cells(reference, "alpha")
    alpha, (images, labels) = first.clone().requires_grad_(), batch(reference, "train")

    step = steps.make_search_step(net, alpha, variant, strength=5.0, flood_level=0.0)
    step((images, labels), (images, labels))
    assert_close(alpha.grad, both_cells(reference, "alpha_grad") + 5 * first.softmax(-1) / 28)
    loss = cross_entropy(before(images, alpha.softmax(-1)), labels)
    assert_first_sgd_step(before, loss, net, clip=1)


@each_variant
def test_the_evaluation_network_matches_the_authors(variant):
    net = darts_network.Network(PUBLISHED["DARTS_V2"], 4, 5, drop_path=0.0)
    reference = load("darts_v2_network", net)
    images, labels = batch(reference, "train")

    logits, _ = steps.forward_of(net, variant)(images)
    assert_same_pass(net, logits, labels, reference)


@each_variant
def test_the_training_step_adds_the_auxiliary_loss(variant):
    torch.manual_seed(0)
    net = darts_network.Network(PUBLISHED["DARTS_V2"], 4, 5)
    images, labels = batch(load("darts_v2_network", net), "train")
    before = copy.deepcopy(net)

    with torch.random.fork_rng():  # Both drop the same paths.
        steps.make_training_step(net, variant)((images, labels))
    main, auxiliary = (cross_entropy(logits, labels) for logits in before(images))
    assert_first_sgd_step(before, main + 0.4 * auxiliary, net)


def test_drop_path_drops_whole_images_on_every_edge_but_an_identity():
    torch.manual_seed(0)
    images = darts_network.DropPath(0.2)(torch.ones(4000, 2, 2, 2)).flatten(1)
    assert images.unique(dim=0).tolist() == [[0.0] * 8, [1.25] * 8]
    assert images.mean().item() == pytest.approx(1, abs=0.03)

    # Its reduction cell has one skip of stride 2; its normal cell has two identities.
    normal, reduction, _ = darts_network.Network(PUBLISHED["PC-DARTS-ImageNet"], 4, 3).cells
    for cell, dropped in (normal, 6), (reduction, 8):
        assert sum(isinstance(m, darts_network.DropPath) for m in cell.modules()) == dropped


def test_the_networks_have_the_published_sizes():
    supernet = darts_supernet.Supernet(16, 8)
    network = darts_network.Network(PUBLISHED["DARTS_V2"], 36, 20)
    auxiliary_head = 576 * 128 + 2 * 128 + 4 * 128 * 768 + 2 * 768 + 769 * 10

    assert sum(w.numel() for w in supernet.parameters()) == 1_930_618
    assert sum(w.numel() for w in main_weights(network)) == 3_349_342
    assert sum(w.numel() for w in network.parameters()) == 3_349_342 + auxiliary_head
