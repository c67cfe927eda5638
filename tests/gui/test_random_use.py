"""Random actions, often in the middle of a run, checked against a plain model of the history."""

import numpy as np
import pytest

import workbench as wb
from tests.clouds import same_partition, scan

FREE = -9


class Monkey:
    """Its own history has for each step a recipe, any corrected labels, and the locked ones."""

    def __init__(self, user, folder, seed):
        self.user, self.folder, self.random = user, folder, np.random.default_rng(seed)
        self.files = [folder / "small.ply", folder / "large.ply"]
        for file, count in zip(self.files, (3000, 60_000), strict=True):
            wb.write(file, scan(count) * [1, 1, 0])
        self.steps, self.place, self.written = [], 0, 0
        self.drop()

    def check(self, labels):
        recipe, corrected, locked = self.steps[self.place]
        is_locked = locked != FREE
        if corrected is None and is_locked.any():
            others = wb.run(self.cloud, recipe).labels[~is_locked]
            assert np.array_equal(labels[is_locked], locked[is_locked])
            assert same_partition(labels[~is_locked], others)
            assert not np.isin(labels[~is_locked], locked[locked >= 0]).any()
        else:
            expected = wb.run(self.cloud, recipe).labels if corrected is None else corrected
            assert np.array_equal(labels, expected)

    def record(self, recipe, corrected=None, locked=None):
        if corrected is not None or self.user.controller.state is not self.state:
            locked = self.steps[self.place][2] if locked is None else locked
            self.steps[self.place + 1 :] = [(recipe, corrected, locked)]
            self.place += 1

    def drop(self):
        file, controller = self.files[self.random.integers(2)], self.user.controller
        is_corrected = any(labels is not None for _, labels, _ in self.steps[: self.place + 1])
        assert is_corrected or not controller.history.unsaved
        before, asked = (
            controller.loaded,
            controller.history.unsaved and self.user.answer("Discard"),
        )
        self.user.drop(file, wait=False)
        self.user.wait(lambda: controller.loaded is not before)
        assert asked is None or asked
        self.cloud, self.place = wb.read(file), 0
        self.steps = [(controller.state.recipe, None, np.full(len(self.cloud), FREE))]

    def drag(self):
        self.user.panel.form.change(**self.settings())
        self.record(self.user.controller.state.recipe)

    def settings(self):
        if isinstance(self.user.panel.form.model, wb.KMeans):
            return {"k": int(self.random.integers(2, 60))}
        return {"eps": float(self.random.choice([0.2, 0.3, 0.5]))}

    def switch(self):
        self.user.choose([wb.DBSCAN, wb.KMeans][self.random.integers(2)])
        self.record(self.user.controller.state.recipe)

    def cancel(self):
        self.user.space.status.cancel.trigger()

    def scrub(self):
        self.user.controller.seek(int(self.random.integers(12)))

    def edit(self):
        if result := self.user.controller.current_result:
            self.check(labels := result.labels)
            merges, actions = self.random.random() < 0.5, self.user.space.correction_actions
            self.user.space.selection_actions.select(result.ranking.ids[:2].tolist())
            command = actions.merge if merges else actions.to_noise
            if command.isEnabled():
                command.trigger()
                rows = np.isin(labels, np.unique(labels[labels >= 0])[:2])
                target = np.bincount(labels[rows]).argmax() if merges else -1
                recipe, _, locked = self.steps[self.place]
                self.record(recipe, np.where(rows, target, labels), np.where(rows, target, locked))

    def undo(self):
        self.user.space.correction_actions.undo.trigger()
        self.place = max(self.place - 1, 0)

    def redo(self):
        self.user.space.correction_actions.redo.trigger()
        self.place = min(self.place + 1, len(self.steps) - 1)

    def export(self):
        if path := self.write(self.user.space.export_actions.export, "ply"):
            self.check(wb.read(path).field("cluster"))

    def save(self):
        if path := self.write(self.user.space.project_actions.save_to, "pcw"):
            self.check(wb.read(path).field("cluster"))

    def write(self, command, suffix):
        self.written += 1
        command(path := self.folder / f"{self.written}.{suffix}")
        self.user.wait(lambda: not self.user.space.writer.is_busy)
        assert path.exists() or self.user.banner.endswith("the clustering did not finish")
        return path if path.exists() else None

    def look(self):
        self.user.controller.seek_end()
        self.user.space.selection_actions.select_none()
        if result := self.user.current:
            self.check(result.labels)
            assert self.user.space.canvas.drawing.colors is result.segmentation.rgba
        else:
            assert self.user.space.status.summary.text().endswith("cancelled")


@pytest.mark.parametrize("seed", range(3))
def test_no_fault_no_stale_result_and_no_lost_correction(user, tmp_path, seed, caplog):
    monkey = Monkey(user, tmp_path, seed)
    names = "drop switch cancel scrub redo export save " + "drag edit " * 3 + "undo look " * 2
    for name in monkey.random.choice(names.split(), 100):
        monkey.state = user.controller.state
        getattr(monkey, name)()
        user.qtbot.wait(int(monkey.random.choice([0, 1, 5, 40])))
    monkey.look()
    monkey.drag()  # The window is closed in the middle of this run.
    assert not caplog.records
