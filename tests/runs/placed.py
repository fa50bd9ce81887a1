"""Runs `KIND SETTINGS` in float64 on this process's devices, and prints what was compiled."""

import json
import re
import sys

import jax

import beta_darts_jax as bd
from beta_darts_jax.runs.driver import Driver

kind, settings = sys.argv[1], json.loads(sys.argv[2])
compiled, prepare, enable_x64 = [], Driver.prepare, jax.enable_x64


def watching(driver, group, lanes):
    states, take_steps = prepare(driver, group, lanes)
    code = driver._compile(group[0], lanes)[1].as_text()
    exchanges = re.findall(r" (all-\w+|all-to-all|collective-permute)(?:-start)?\(", code)
    compiled.append([list(states.steps.sharding.mesh.shape.values()), sorted(set(exchanges))])
    return states, take_steps


Driver.prepare, jax.enable_x64 = watching, lambda _: enable_x64(True)
result = (
    bd.train(settings.pop("architecture"), **settings) if kind == "train" else bd.search(**settings)
)
print(json.dumps({"compiled": compiled, "result": result.to_json()}))
