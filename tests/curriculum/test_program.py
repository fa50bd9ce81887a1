"""One tiny search on NAS-Bench-201. Every test here shares its compilation."""

import dataclasses
import json

import chex
import jax
import numpy as np
import pytest

import beta_darts_jax as bd
from beta_darts_jax.choices import Sample
from beta_darts_jax.curriculum import program as curriculum
from beta_darts_jax.data.batches import key_for, normalize
from beta_darts_jax.genotypes.darts import Genotype
from beta_darts_jax.genotypes.nasbench201 import EDGES, OPERATIONS, Cell
from beta_darts_jax.records.folders import RunFolder
from beta_darts_jax.records.results import Status
from beta_darts_jax.reports.curriculum import has_stages, stages_figure, stages_sheet
from beta_darts_jax.runs import checkpoints
from beta_darts_jax.runs.driver import Driver
from beta_darts_jax.runs.loop import RunState
from beta_darts_jax.spaces.passes import supernet_pass

# 24 images make w's batches of 16 and 8, and 36 the controller's of 16, 16 and 4. A stage is a
# warm-up of 2 steps, two epochs of 2 + 3, and 3 for each of two samples.
TINY = dict(method="cnas", channels=2, layers=1, image_size=8, batch_size=16, data_fraction=0.0012)
TINY |= dict(epochs=15, samples=2, alpha_lr=0.01, weight_lr_min=0.01)
STAGE = [*"ww", *"wwccc" * 2, *"ssssss"]
TASKS = STAGE * 5


class Watched:
    """A search, with its state before each step and after the last."""

    def __init__(self, folder):
        prepare, step, self.traces = Driver.prepare, curriculum.CurriculumProgram.step, 0

        def counted(*arguments):
            self.traces += 1
            return step(*arguments)

        def watching(driver, group, lanes):
            self.program, self.data = driver.program, driver.data
            states, take_steps = prepare(driver, group, lanes)
            every = [states]
            for index in range(len(TASKS)):
                every.append(
                    take_steps(jax.device_put(every[-1], may_alias=False), index, index + 1)
                )
            self.states = jax.tree.map(lambda x: np.asarray(x)[0], [each.program for each in every])
            return states, take_steps

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Driver, "prepare", watching)
            patch.setattr(curriculum.CurriculumProgram, "step", counted)
            self.result = bd.search(**TINY, seeds=[0], out=folder)
        (self.run,) = self.result.runs


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    return Watched(tmp_path_factory.mktemp("cnas"))


def differ(first, second):
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return not all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


def test_all_stages_share_one_trace(watched):
    assert watched.run.status == Status.FINISHED and watched.traces == 1
    assert watched.program.total_steps == len(TASKS)


def test_each_step_changes_only_what_its_task_trains(watched):
    for task, before, after in zip(TASKS, watched.states, watched.states[1:], strict=False):
        assert differ(before.shared, after.shared) == (task == "w")
        assert task == "c" or not differ(before.policy, after.policy)
    assert differ(watched.states[0].policy.parameters, watched.states[-1].policy.parameters)


def test_an_operation_keeps_its_first_weights_until_sampled_and_moves_ever_after(watched):
    steps = [index for index, task in enumerate(TASKS) if task == "w"]
    order, firsts = watched.run.history[-1].open_operations, set()
    for row, (target, source) in enumerate(EDGES):
        for name in ("nor_conv_1x1", "nor_conv_3x3"):
            edge = f"edge_{target}_from_{source}"
            own = [state.shared.weights["stage_2"][edge][name] for state in watched.states]
            moved = [differ(own[index], own[index + 1]) for index in steps]
            sampled = [watched.states[index + 1].shared.sampled["cell"] for index in steps]
            assert moved == sorted(moved) == [each[row, OPERATIONS.index(name)] for each in sampled]
            assert not differ(own[0], own[order.index(name) * len(STAGE)])
            firsts.add(sum(moved))
    assert len(firsts) > 2


def test_the_history_follows_the_stages(watched):
    history, order = watched.run.history, watched.run.history[-1].open_operations
    assert order[0] == "nor_conv_3x3" and sorted(order) == sorted(OPERATIONS)
    rates = 0.01 + 0.045 * (1 + np.cos(np.pi * np.arange(15) / 15))
    np.testing.assert_allclose([epoch.weight_lr for epoch in history], rates, rtol=1e-5)
    for index, epoch in enumerate(history):
        stage, within = 1 + index // 3, index % 3
        assert (epoch.stage, epoch.open_operations) == (stage, order[:stage])
        assert set(Cell.parse(epoch.genotype).operations) <= set(order[:stage])
        assert (epoch.reward is None) == (epoch.valid_loss is None) == (within == 0)
        assert (epoch.best_accuracy is None) == (within < 2)
        if within:
            assert 0.7 * 6 * np.log(stage) <= epoch.entropy <= 6 * np.log(stage) + 1e-5
    assert history[-1].train_loss < history[0].train_loss


def test_the_recorded_reward_is_what_moved_the_baseline(watched):
    start = len(STAGE) + 4
    baselines = np.array([state.policy.baseline for state in watched.states[start : start + 4]])
    rewards, epoch = (baselines[1:] - 0.99 * baselines[:-1]) / 0.01, watched.run.history[4]
    expected = rewards.mean(), rewards @ [16, 16, 4] / 36
    assert (epoch.reward, epoch.valid_accuracy) == pytest.approx(expected, abs=1e-4)


def test_a_stages_cell_is_the_sample_that_scores_best_on_the_controllers_images(watched):
    program, (images, labels) = watched.program, map(np.asarray, watched.data)
    controller, supernet = program.controller, program.supernet
    run, margins = supernet_pass(supernet, "none"), []

    @jax.jit
    def sample(state, index, stage):
        key, allowed = key_for(0, "sample", index), controller.allowed(stage, 6)
        tokens = controller.sample(state.policy.parameters, key, allowed)
        return Sample({"cell": controller.picks(tokens, state.order)[0]})

    def accuracy(state, sample):
        pool, right = np.resize(state.subsets.alpha_pool, 48), 0
        known = np.where(np.arange(48) < 36, labels[pool], -1)
        for chosen, truth in zip(np.split(pool, 3), np.split(known, 3), strict=True):
            batch = normalize(images[chosen], program.sampler.preprocessing), truth
            found = run(state.shared.weights, sample, state.shared.batch_stats, batch)
            right += round(float(found.accuracy) * (truth >= 0).sum())
        return right / 36

    for stage, epoch in enumerate(watched.run.history[2::3], 1):
        end = stage * len(STAGE)
        state = watched.states[end]
        assert not set(state.subsets.alpha_pool) & set(state.subsets.weight_order)
        samples = [sample(state, index, stage) for index in (end - 6, end - 3)]
        scores = {supernet.genotype_of(each): accuracy(state, each) for each in samples}
        assert epoch.best_accuracy == pytest.approx(max(scores.values()))
        assert epoch.best_accuracy == pytest.approx(scores[epoch.genotype])
        margins.append(np.ptp(list(scores.values())))
    assert any(margins)


def test_resuming_in_a_warm_up_within_a_stage_and_between_stages_changes_nothing(
    watched, tmp_path, interrupt_at
):
    for last, epochs in {19: 3, 23: 4, 34: 5, 36: 6}.items():
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            interrupt_at(patch, last)
            bd.search(**TINY, seeds=[0], out=tmp_path)
        assert RunFolder(tmp_path / "seed-0").read().history == watched.run.history[:epochs]
    assert bd.search(**TINY, seeds=[0], out=tmp_path).runs == (watched.run,)
    like = RunState(np.int32(0), np.int32(0), watched.states[0])
    resumed = checkpoints.load(tmp_path / "seed-0" / "checkpoints", like)
    chex.assert_trees_all_equal(resumed.program, watched.states[-1])


def test_a_diverged_search_has_no_cell(watched, tmp_path):
    (run,) = bd.search(**TINY, weight_lr=1e9, seeds=[0], out=tmp_path).runs
    assert (run.status, run.genotype) == (Status.DIVERGED, None) and not run.history


def test_the_history_has_only_the_keys_of_its_kind(watched):
    lines = (watched.result.folder / "seed-0" / "history.jsonl").read_text("utf-8").splitlines()
    line = json.loads(lines[-1])
    assert line["stage"] == 5 and not {"alpha", "strength", "determined"} & set(line)
    plain = dataclasses.replace(watched.run.history[-1], stage=None).line()
    assert "alpha" in plain and not {"stage", "reward", "best_accuracy"} & set(plain)


def test_the_report_shows_each_stage(watched):
    run, ends = watched.run, watched.run.history[2::3]
    assert has_stages(run) and not has_stages(dataclasses.replace(run, history=()))
    rows = [row[1:] for row in stages_sheet([run]).rows]
    assert rows == [
        [e.stage, e.open_operations[-1], e.epoch, 100 * e.best_accuracy, e.genotype] for e in ends
    ]
    reward, entropy = stages_figure([run]).axes
    expected = np.array([[e.reward, e.entropy] for e in run.history], float)
    np.testing.assert_allclose(reward.lines[0].get_ydata(), 100 * expected[:, 0])
    np.testing.assert_allclose(entropy.lines[0].get_ydata(), expected[:, 1])
    assert [line.get_xdata()[0] for line in entropy.lines[1:]] == [3.5, 6.5, 9.5, 12.5]


@pytest.mark.slow
def test_cnas_node_grows_both_cells_of_the_darts_space(tmp_path):
    own = dict(method="cnas-node", space="darts", layers=3, epochs=4)
    own["candidates"] = "skip_connect", "dil_conv_3x3"
    (run,) = bd.search(**TINY | own, seeds=[0], out=tmp_path).runs
    assert [epoch.open_nodes for epoch in run.history] == [1, 2, 3, 4]
    for nodes, epoch in enumerate(run.history, 1):
        genotype = Genotype.parse(epoch.genotype)
        for cell in (genotype.normal, genotype.reduce):
            assert [name != "none" for name, _ in cell] == [slot < 2 * nodes for slot in range(8)]
        most = 4 * sum(np.log(2 * sources) for sources in range(2, 2 + nodes))
        assert 0.8 * most < epoch.entropy < most + 1e-4


@pytest.mark.slow
def test_on_own_data_answering_with_the_commonest_class_earns_half(tmp_path, monkeypatch):
    def always_class_0(self, images, *arguments, forward=bd.NasBench201.__call__):
        return 1e-3 * forward(self, images, *arguments) + np.array([[1.0, 0.0]])

    monkeypatch.setattr(bd.NasBench201, "__call__", always_class_0)
    images = np.random.default_rng(0).integers(256, size=(100, 8, 8), dtype=np.uint8)
    own = {"data": (images, np.arange(100) % 10 == 0), "data_fraction": None, "test_share": 0}
    own |= {"epochs": 2, "method": "cnas-fixed", "batch_size": 20, "channels": 3}
    last = bd.search(**TINY | own, out=tmp_path).runs[0].history[-1]
    assert (last.valid_accuracy, last.reward, last.best_accuracy) == pytest.approx((0.9, 0.5, 0.5))
