"""Finds out what a run would tell the recipe panel, while kept clusters are on show."""

from functools import partial

from PySide6.QtCore import QObject

from workbench.document.document import Document
from workbench.document.scales import Scales, scales_of
from workbench.gui.background.latest import Latest
from workbench.gui.bench import Bench
from workbench.gui.panels.recipe import RecipePanel
from workbench.pipeline.recipe import Recipe


class Recalling(QObject):
    """The sliders' ranges come first, and then the automatic values, which may take longer."""

    def __init__(self, bench: Bench, panel: RecipePanel) -> None:
        super().__init__(bench)
        self._bench, self._panel = bench, panel
        self._subject: tuple[Document, Recipe] | None = None
        self._measurer, self._resolver = Latest(self), Latest(self)
        self._measurer.done.connect(self._on_measured)
        self._resolver.done.connect(panel.show_used)

    def follow_state(self) -> None:
        """A correction changes neither the cloud nor the recipe, and so starts nothing."""
        bench = self._bench
        subject = None if bench.runner.requested else (bench.document, bench.state.recipe)
        if subject == self._subject:
            return
        self._subject = subject
        self._measurer.cancel()
        self._resolver.cancel()
        if subject:
            self._panel.forget_run()
            self._measurer.request(partial(scales_of, *subject))

    def _on_measured(self, scales: Scales) -> None:
        self._panel.show_scales(scales)
        if self._subject and not self._bench.has_stored_clusters:
            document, recipe = self._subject
            self._resolver.request(partial(document.pipeline.resolved, recipe))
