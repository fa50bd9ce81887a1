"""The PyTorch programs that the benchmark times must do the same work as the authors'."""

import copy
import random
from pathlib import Path

import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.genotypes.darts import PUBLISHED
from beta_darts_jax.genotypes.mobilenet import BLOCKS, MobileNetGenotype

torch = pytest.importorskip("torch")

from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from experiments.speed.torch_baseline import (  # noqa: E402
    darts_network,
    darts_sampled,
    darts_supernet,
    mobilenet,
    nasbench1shot1,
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
def test_the_darts_step_decays_28_rows_and_clips_only_the_weights(variant):
    recipe = steps.Recipe(clip_norm=1)  # This gradient's norm is below 5.
    net = darts_supernet.Supernet(2, 5)
    reference = load("darts_supernet", net)
    before, first = copy.deepcopy(net), both_cells(reference, "alpha")
    alpha, (images, labels) = first.clone().requires_grad_(), batch(reference, "train")

    step = steps.make_search_step(net, alpha, variant, strength=5.0, flood_level=0.0, recipe=recipe)
    step((images, labels), (images, labels))
    assert_close(alpha.grad, both_cells(reference, "alpha_grad") + 5 * first.softmax(-1) / 28)
    loss = cross_entropy(before(images, alpha.softmax(-1)), labels)
    assert_first_sgd_step(before, loss, net, clip=1)


@each_variant
def test_the_1shot1_supernet_matches_the_authors_and_decays_10_ragged_rows(variant):
    net = nasbench1shot1.Supernet(2, 1)
    reference = load("nasbench1shot1_space3", net)
    images, labels = batch(reference, "train")

    def padded(key, filler):
        groups = "ops", "inputs2", "inputs3", "inputs4", "inputs5", "output"
        rows = [torch.tensor(row) for group in groups for row in reference[f"{key}/{group}"]]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=filler)

    mixture = padded("alpha", -np.inf).softmax(-1)
    assert_same_pass(net, steps.forward_of(net, variant)(images, mixture), labels, reference)

    alpha = padded("alpha", 0).requires_grad_()
    step = steps.make_search_step(net, alpha, variant, strength=5.0, flood_level=0.0)
    step((images, labels), (images, labels))
    assert_close(alpha.grad, padded("alpha_grad", 0) + 5 * mixture / 10)


def test_the_mobilenet_supernet_does_the_work_of_its_six_plain_networks():
    with torch.device("meta"):
        net = mobilenet.Supernet(16, 4, classes=1000)
        with FlopCounterMode(display=False) as counter:
            net(torch.empty(2, 3, 224, 224), torch.empty(net.alpha_shape))

    def madds(block):
        genotype = MobileNetGenotype([[block] * 4] * 5 + [[block]])
        return genotype.size(genotype.scales["ImageNet without SE"]).madds

    fixed = 112**2 * 32 * (27 + 9 + 16) + 1280 * (7**2 * 320 + 1000)
    assert counter.get_total_flops() == 4 * (sum(map(madds, BLOCKS)) - 5 * fixed)
    assert sum(w.numel() for w in net.parameters()) == 16_034_168


@each_variant
def test_the_mobilenet_step_smooths_labels_and_can_skip_only_residual_layers(variant):
    torch.manual_seed(0)
    net = mobilenet.Supernet(2, 2).double()
    images, labels = torch.randn(4, 3, 40, 40).double(), torch.arange(4)
    before, alpha = copy.deepcopy(net), torch.zeros(net.alpha_shape).double().requires_grad_()

    step = steps.make_search_step(net, alpha, variant, 1.0, 0.0, steps.PROXYLESS)
    step((images, labels), (images, labels))
    assert (alpha[:, -1] != 0).tolist() == [False, True] * 5 + [False]
    mixture = (alpha.detach() + net.alpha_padding).softmax(-1)
    cross_entropy(before(images, mixture), labels, label_smoothing=0.1).backward()
    for old, new in zip(before.parameters(), net.parameters(), strict=True):
        assert_close(new, (old - 0.025 * 1.9 * (old.grad + 4e-5 * old)).detach())


@each_variant
def test_a_sampled_step_is_that_of_the_mixture_of_counts_and_leaves_idle_weights(variant):
    mixed, net = darts_supernet.Supernet(2, 5), darts_sampled.Supernet(2, 5)
    load("darts_supernet", mixed)
    images, labels = batch(load("darts_supernet", net), "train")
    sample, counts = darts_sampled.draw(random.Random(0)), torch.zeros(2, 14, 8).double()
    sample[0][1] = [(2, 4), (2, 4)]
    for cell, nodes in enumerate(sample):
        for first_edge, choices in zip((0, 2, 5, 9), nodes, strict=True):
            for source, operation in choices:
                counts[cell, first_edge + source, operation] += 1

    step = steps.make_sampled_step(net, variant)
    loss = cross_entropy(mixed(images, counts), labels)
    loss.backward()
    assert_close(step((images, labels), sample), loss.detach())
    for old, new in zip(mixed.parameters(), net.parameters(), strict=True):
        change = 0 if new.grad is None else 0.1 * 1.9 * (old.grad + 3e-4 * old)
        assert_close(new, (old - change).detach())
        assert new.grad is not None or not old.grad.any()

    step((images, labels), [[[(0, 1), (1, 2)]] * 4] * 2)
    assert all(w.grad is None for cell in net.cells for w in cell.edges.parameters())


def test_samples_cover_every_source_and_operation_evenly():
    draws = np.array([darts_sampled.draw(random.Random(seed)) for seed in range(1000)])
    np.testing.assert_allclose(np.bincount(draws[..., 1].ravel()), [2000] * 8, rtol=0.1)
    for node in range(4):
        shares = np.bincount(draws[:, :, node, :, 0].ravel()) / 4000
        np.testing.assert_allclose(shares, [1 / (node + 2)] * (node + 2), rtol=0.1)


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
    assert sum(w.numel() for w in nasbench1shot1.Supernet(16, 3).parameters()) == 1_509_594
    assert sum(w.numel() for w in main_weights(network)) == 3_349_342
    assert sum(w.numel() for w in network.parameters()) == 3_349_342 + auxiliary_head
