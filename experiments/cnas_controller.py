"""Trains CNAS's controller alone, with NAS-Bench-201's CIFAR-10 validation accuracy as its reward.

All five operations are open, and the defaults are the paper's. The table is in docs/cnas.md.
"""

import jax
import jax.numpy as jnp
import numpy as np
import tyro

from beta_darts_jax.benchmarks.nasbench201 import NasBench201Table
from beta_darts_jax.curriculum.controller import Controller
from beta_darts_jax.curriculum.reinforce import Policy, Reinforce
from beta_darts_jax.genotypes.nasbench201 import EDGES, OPERATIONS
from beta_darts_jax.spaces.nasbench201 import NasBench201


def main(
    seeds: int = 10,
    samples: tuple[int, ...] = (0, 250, 500, 1000, 4000, 16000),
    alpha_decay: float = 5e-4,
    entropy_weight: float = 0.005,
) -> None:
    """Prints the mean accuracy of 1,000 fresh draws after each number of rewarded `samples`."""
    shape = (len(OPERATIONS),) * len(EDGES)
    accuracies = jnp.array(NasBench201Table.load().columns["cifar10_valid"]).reshape(shape)
    controller = Controller(NasBench201.slots, len(OPERATIONS))
    learner = Reinforce(controller, decay=alpha_decay, entropy_weight=entropy_weight)
    allowed = controller.allowed(len(OPERATIONS), len(EDGES))

    def draw(policy: Policy, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        tokens = controller.sample(policy.parameters, key, allowed)
        return tokens, accuracies[tuple(tokens[0])]

    @jax.jit
    def learn(policy: Policy, keys: jax.Array, first: int, stop: int) -> tuple[Policy, jax.Array]:
        def step(count: jax.Array, policy: Policy) -> Policy:
            tokens, accuracy = draw(policy, jax.random.fold_in(keys[0], count))
            return learner.update(policy, tokens, allowed, accuracy / 100)[0]

        policy = jax.lax.fori_loop(first, stop, step, policy)
        fresh = jax.random.split(jax.random.fold_in(keys[1], stop), 1000)
        return policy, jax.vmap(draw, (None, 0))(policy, fresh)[1].mean()

    counts, means = sorted(set(samples)), []
    for seed in range(seeds):
        keys = jax.random.split(jax.random.key(seed), 3)
        policy = learner.init(keys[2])
        for first, stop in zip([0, *counts], counts, strict=False):
            policy, mean = learn(policy, keys, first, stop)
            means.append(mean)

    print(f"All cells: mean {accuracies.mean():.2f}, best {accuracies.max():.2f}")
    print("samples   mean  worst seed  best seed")
    for count, found in zip(counts, np.reshape(means, (seeds, -1)).T, strict=True):
        print(f"{count:7} {found.mean():6.2f} {found.min():11.2f} {found.max():10.2f}")


if __name__ == "__main__":
    tyro.cli(main)
