"""Methods as named settings: of the one bi-level step, or of the curriculum search."""

from typing import Any, Literal

Level = Literal["alpha", "weights"]
LambdaSchedule = Literal["rising", "constant", "falling"]
Regularized = Literal["all", "operations"]
SLOTS = {
    "regularizer": ("beta-decay", "beta-global", "beta-zero"),
    "weight_loss": (),
    "relaxation": ("softmax", "gumbel", "hard-gumbel"),
    "perturbation": ("none", "random", "adversarial"),
    "hypergradient": ("first-order", "second-order"),
}
"""The settings that take a user's function, and the names of those that are built in."""

Settings = dict[str, Any]

DARTS: Settings = {
    "regularizer": "beta-decay",
    "regularized": "all",
    "lambda_min": 0.0,
    "lambda_schedule": "rising",
    "relaxation": "softmax",
    "perturbation": "none",
    "hypergradient": "first-order",
    "channel_groups": 1,
    "auxiliary_skip": 0.0,
    "first_update": "alpha",
    "frozen_share": 0.0,
    "alpha_every": 1,
}
"""The base step. λ is 0 unless a method or the user names a regulariser."""
OPTIONAL: Settings = {
    "nesterov": False,
    "label_smoothing": 0.0,
    "alpha_momentum": 0.5,
    "micro_batch_size": 0,
    "stem_stride": 1,
}
"""What most spaces and methods leave as it is."""
_BETA: Settings = {"regularizer": "beta-decay"}
_FLOODING: Settings = {"floods": True}
_RDARTS: Settings = {"weight_decay": 81e-4}
METHODS: dict[str, Settings] = {
    "darts": {},
    "darts-second-order": {"hypergradient": "second-order"},
    "darts-flooding": _FLOODING,
    "beta-darts": _BETA,
    "beta-darts++": _BETA | _FLOODING,
    "rdarts-l2": _RDARTS,
    "sdarts-rs": {"perturbation": "random"},
    "sdarts-adv": {"perturbation": "adversarial"},
    "snas": {"relaxation": "gumbel"},
    "beta-rdarts-l2": _BETA | _RDARTS,
    "beta-sdarts-rs": _BETA | {"perturbation": "random"},
    "beta-snas": _BETA | {"relaxation": "gumbel"},
    "gdas": {"relaxation": "hard-gumbel", "first_update": "weights"},
    "pc-darts": {"channel_groups": 4, "frozen_share": 0.3},
    "darts-minus": {"auxiliary_skip": 1.0},
    "cnas": {"curriculum": "operations"},
    "cnas-node": {"curriculum": "nodes"},
    "cnas-fixed": {"curriculum": "fixed"},
}
