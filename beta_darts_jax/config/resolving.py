"""Fills in what a search leaves unset, and refuses settings that do not fit together."""

import math

from beta_darts_jax.config.methods import DARTS, METHODS, OPTIONAL, Settings
from beta_darts_jax.config.presets import PRESETS
from beta_darts_jax.config.shared import is_imagenet
from beta_darts_jax.config.spaces import SPACES
from beta_darts_jax.errors import UserError

PAPER_CHANNELS = 16
_USUAL: Settings = {
    "channels": PAPER_CHANNELS,
    "weight_share": 0.5,
    "batch_size": 64,
    "weight_lr": 0.025,
    "weight_lr_min": 0.001,
    "weight_decay": 3e-4,
    "clip_norm": 5.0,
    "clip_mixture": False,
    "alpha_lr": 3e-4,
    "alpha_decay": 1e-3,
}
_CURRICULUM: Settings = {
    "weight_share": 0.4,
    "batch_size": 96,
    "frozen_share": 1 / 3,
    "weight_lr": 0.1,
    "nesterov": True,
    "clip_norm": 0.0,
    "clip_mixture": False,
    "alpha_momentum": 0.9,
    "alpha_decay": 5e-4,
    "entropy_weight": 0.005,
    "baseline_decay": 0.99,
    "samples": 30,
}
_STAGE_EPOCHS = 60
_ONLY_DIFFERENTIABLE: Settings = {
    name: off for name, off in DARTS.items() if name != "frozen_share"
} | {
    **{"lambda_max": 0.0, "flood_level": 0.0, "clip_mixture": False, "stop": "never"},
    **{"decouple_alpha_decay": False, "diagnostics": (), "derivation": "argmax"},
}


def with_defaults(given: Settings, classes: int | None = None) -> Settings:
    """`given`, with its preset's, method's and space's values for those that are None.

    The flood level is left, and a λ that depends on unknown `classes` is NaN.
    """
    space = SPACES[given["space"]]
    method = given["method"] or space.compared[-1]
    own = METHODS[method] | {name: value for name, value in given.items() if value is not None}
    defaults = DARTS | OPTIONAL | _USUAL | dict(space.defaults) | {"method": method}
    defaults |= space.on_imagenet if is_imagenet(str(given["data"])) else {}
    merged = defaults | own
    if own.get("weight_loss"):
        defaults["label_smoothing"] = 0.0
    if "curriculum" in own:
        defaults |= _CURRICULUM | {"epochs": _STAGE_EPOCHS * _count_operations(given)}
        defaults["weight_lr_min"] = (defaults | own)["weight_lr"]
    defaults["lambda_max"] = space.strength(classes, merged["relaxation"])
    if preset := PRESETS.get(given["preset"]):
        defaults |= preset.settings
    if "regularizer" not in own:
        defaults["lambda_max"] = 0.0
    if merged["relaxation"] != "softmax":
        end = 0.1 if merged["relaxation"] == "hard-gumbel" else 1.0
        defaults |= {"temperature_start": 10.0, "temperature_end": end}
    if merged["perturbation"] != "none":
        defaults |= {"epsilon_start": 0.03, "epsilon_end": 0.3}
    merged = defaults | own
    return {name: merged.get(name) for name in given}


def unmet_needs(given: Settings) -> dict[str, str]:
    """The settings that this method has no use for, and what each of them needs."""
    full = with_defaults(given)
    needs: dict[str, str] = {}
    if full["relaxation"] == "softmax":
        needs |= dict.fromkeys(("temperature_start", "temperature_end"), "a Gumbel relaxation")
    if full["perturbation"] == "none":
        needs |= dict.fromkeys(("epsilon_start", "epsilon_end"), "a perturbation")
    if not full["lambda_max"]:
        needs |= dict.fromkeys(
            ("lambda_min", "lambda_schedule", "regularized"), "a lambda_max above 0"
        )
    if full["lambda_schedule"] == "constant":
        needs["lambda_min"] = "a rising or falling lambda_schedule"
    if not SPACES[full["space"]].chooses_inputs:
        needs["regularized"] = "a space that chooses inputs"
    if "curriculum" in METHODS[full["method"]]:
        return needs | dict.fromkeys(_ONLY_DIFFERENTIABLE, "a differentiable method")
    return needs | dict.fromkeys(("entropy_weight", "baseline_decay", "samples"), "CNAS")


def resolve_method(given: Settings, classes: int) -> Settings:
    """`with_defaults`, checked, and spelled so that equal methods have equal settings."""
    full = with_defaults(given, classes)
    for name, need in unmet_needs(given).items():
        # Unless λ is set to 0, naming a regulariser turns it on.
        is_named = name == "regularizer" and given[name] and given["lambda_max"] is None
        if is_named or given[name] not in (None, _ONLY_DIFFERENTIABLE.get(name)):
            raise UserError(f"{name} has no effect on {full['method']}, because it needs {need}.")
    _refuse_misfits(full)
    _refuse_conflicts(full)
    if full["micro_batch_size"] >= full["batch_size"]:
        full["micro_batch_size"] = 0
    if not full["lambda_max"]:
        full["regularizer"] = DARTS["regularizer"]
    elif full["lambda_min"] == full["lambda_max"]:
        full |= {"lambda_schedule": "constant", "lambda_min": 0.0}
    if full["relaxation"] == "hard-gumbel" or not full["clip_norm"]:
        full["clip_mixture"] = False  # There are no mixing weights, or there is no clip.
    return full


def default_flood_level(method: str, only_shallower: bool, chance_loss: float) -> float:
    # The paper's levels are for ten classes; with fewer they would exceed the chance loss.
    scale = min(1.0, chance_loss / math.log(10))
    return round(("floods" in METHODS[method]) * (0.5 if only_shallower else 1.0) * scale, 2)


def _refuse_misfits(full: Settings) -> None:
    """Between the method and the space."""
    space = SPACES[full["space"]]
    misfit = f"{full['method']} does not fit the space {full['space']}"
    for name, reason in space.refuses.items():
        if full[name] != DARTS[name]:
            raise UserError(f"{misfit} ({name} is {full[name]}): {reason}. Choose another method.")
    if not (curriculum := METHODS[full["method"]].get("curriculum")):
        return
    if full["preset"]:
        raise UserError(
            f"The preset {full['preset']} is tuned for differentiable methods, which "
            f"{full['method']} is not; drop one of the two."
        )
    if curriculum not in space.curricula:
        fitting = [name for name, each in SPACES.items() if curriculum in each.curricula]
        raise UserError(
            f"{misfit}: its controller and stages are defined for {' and '.join(fitting)}. "
            "Choose another method or space."
        )
    stages = {"operations": _count_operations(full), "nodes": space.nodes}.get(curriculum, 1)
    if full["epochs"] < stages:
        raise UserError(
            f"epochs is {full['epochs']}, but {full['method']} has {stages} stages, one for each "
            f"of the {curriculum}, and each needs an epoch; give at least {stages}."
        )


def _count_operations(given: Settings) -> int:
    return len(given["candidates"] or SPACES[given["space"]].operations) + len(given["operations"])


def _refuse_conflicts(full: Settings) -> None:
    if full["label_smoothing"] and full["weight_loss"]:
        raise UserError("label_smoothing changes the loss that weight_loss replaces; drop one.")
    if full["weight_lr_min"] > full["weight_lr"]:
        raise UserError(
            f"weight_lr_min ({full['weight_lr_min']}) exceeds weight_lr ({full['weight_lr']}), "
            "so the rate would rise; lower weight_lr_min."
        )
    if full["relaxation"] == "hard-gumbel":
        for name, off in dict(perturbation="none", auxiliary_skip=0, derivation="argmax").items():
            if full[name] != off:
                raise UserError(
                    f"{name} is {full[name]!r}, which needs a mixture of operations, but GDAS "
                    "(the hard-gumbel relaxation) runs one on each edge; drop one of the two."
                )
    if full["auxiliary_skip"] and full["channel_groups"] > 1:
        raise UserError(
            "auxiliary_skip (DARTS-) and channel_groups (PC-DARTS) each replace the edge; "
            "drop one of the two."
        )
    if full["channels"] % full["channel_groups"]:
        raise UserError(
            f"channels is {full['channels']}, which PC-DARTS cannot divide into "
            f"{full['channel_groups']} channel_groups; use a multiple."
        )
    if full["lambda_min"] > full["lambda_max"]:
        raise UserError(
            f"lambda_min ({full['lambda_min']}) exceeds lambda_max ({full['lambda_max']}); for a "
            "λ that falls, swap them and set lambda_schedule to falling."
        )
