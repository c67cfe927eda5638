"""Random actions, often in the middle of a run, checked against a plain model of the history."""

import numpy as np
import pytest

import workbench as wb
from tests.clouds import ranked, scan
from workbench.core.work import Work
from workbench.document.project import load_project


class Monkey:
    """Its own history has a recipe for each step, and labels where they were corrected."""

    def __init__(self, user, folder, seed):
        self.user, self.folder, self.random = user, folder, np.random.default_rng(seed)
        self.files = [folder / "small.ply", folder / "large.ply"]
        for file, count in zip(self.files, (3000, 60_000), strict=True):
            wb.write(file, scan(count) * [1, 1, 0])
        self.steps, self.place, self.written = [], 0, 0
        self.drop()

    def labels(self):
        recipe, corrected = self.steps[self.place]
        return wb.run(self.cloud, recipe).labels if corrected is None else corrected

    def record(self, recipe, corrected=None):
        if corrected is not None or self.user.bench.state is not self.state:
            self.steps[self.place + 1 :] = [(recipe, corrected)]
            self.place += 1

    def drop(self):
        file, bench = self.files[self.random.integers(2)], self.user.bench
        is_corrected = any(labels is not None for _, labels in self.steps[: self.place + 1])
        assert is_corrected or not bench.history.unsaved
        before, asked = bench.loaded, bench.history.unsaved and self.user.answer("Discard")
        self.user.drop(file, wait=False)
        self.user.wait(lambda: bench.loaded is not before)
        assert asked is None or asked
        self.cloud, self.steps, self.place = wb.read(file), [(bench.state.recipe, None)], 0

    def drag(self):
        self.user.panel.form.change(**self.settings())
        self.record(self.user.bench.state.recipe)

    def settings(self):
        if isinstance(self.user.panel.form.model, wb.KMeans):
            return {"k": int(self.random.integers(2, 60))}
        return {"eps": float(self.random.choice([0.2, 0.3, 0.5]))}

    def switch(self):
        self.user.choose([wb.DBSCAN, wb.KMeans][self.random.integers(2)])
        self.record(self.user.bench.state.recipe)

    def cancel(self):
        self.user.space.status.cancel.trigger()

    def scrub(self):
        self.user.runner.seek(int(self.random.integers(12)))

    def edit(self):
        if outcome := self.user.bench.outcome:
            labels, merges = self.labels(), self.random.random() < 0.5
            self.user.space.selecting.select(outcome.ranking.ids[:2].tolist())
            command = (
                self.user.space.correcting.merge if merges else self.user.space.correcting.to_noise
            )
            if command.isEnabled():
                command.trigger()
                corrected = np.where(np.isin(labels, [0, 1]), 0 if merges else -1, labels)
                self.record(self.steps[self.place][0], ranked(corrected))

    def undo(self):
        self.user.space.correcting.undo.trigger()
        self.place = max(self.place - 1, 0)

    def redo(self):
        self.user.space.correcting.redo.trigger()
        self.place = min(self.place + 1, len(self.steps) - 1)

    def export(self):
        if path := self.write(self.user.space.exporting.export, "ply"):
            assert np.array_equal(wb.read(path).attributes["cluster"], self.labels())

    def save(self):
        if path := self.write(self.user.space.keeping.save_to, "pcw"):
            state = load_project(path, (), False, Work()).states[-1]
            assert np.array_equal(state.outcome(state.base.swatches, Work()).labels, self.labels())

    def write(self, command, suffix):
        self.written += 1
        command(path := self.folder / f"{self.written}.{suffix}")
        self.user.wait(lambda: not self.user.space.writer.is_busy)
        assert path.exists() or self.user.banner.endswith("the clustering did not finish")
        return path if path.exists() else None

    def look(self):
        self.user.runner.seek_end()
        self.user.space.selecting.select_none()
        if outcome := self.user.outcome:
            assert np.array_equal(outcome.labels, self.labels())
            assert self.user.space.canvas.drawing.colors is outcome.drawing.colors
        else:
            assert self.user.space.status.summary.text().endswith("cancelled")


@pytest.mark.parametrize("seed", range(3))
def test_no_fault_no_stale_result_and_no_lost_correction(user, tmp_path, seed, caplog):
    monkey = Monkey(user, tmp_path, seed)
    names = "drop switch cancel scrub redo export save " + "drag edit " * 3 + "undo look " * 2
    for name in monkey.random.choice(names.split(), 100):
        monkey.state = user.bench.state
        getattr(monkey, name)()
        user.qtbot.wait(int(monkey.random.choice([0, 1, 5, 40])))
    monkey.look()
    monkey.drag()  # The window is closed in the middle of this run.
    assert not caplog.records
