"""One line across the top of the view, for a failure or a piece of news."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from workbench.gui.actions import action
from workbench.gui.theme import button_for, label, restyle, styled

_NEWS_MS = 6000


class Banner(QFrame):
    def __init__(self) -> None:
        super().__init__()
        styled(self, "banner")
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._cure: QAction | None = None
        self.cure_button = QPushButton()
        self.cure_button.clicked.connect(self._apply_cure)
        self._timer = QTimer(self, singleShot=True, interval=_NEWS_MS)
        self._timer.timeout.connect(self.hide)
        row = QHBoxLayout(self)
        row.setContentsMargins(14, 5, 6, 5)
        row.addWidget(self.message, 1)
        row.addWidget(self.cure_button)
        row.addWidget(button_for(action(self, "Dismiss", "Dismiss", self.hide, icon_name="close")))
        self.hide()

    def show_failure(self, text: str, cure: QAction | None = None) -> None:
        """It stays until it is dismissed or outdated."""
        self._show(text, cure, is_failure=True)

    def show_news(self, text: str, cure: QAction | None = None) -> None:
        """It goes away by itself, unless it offers something."""
        self._show(text, cure, is_failure=False)
        if cure is None:
            self._timer.start()

    def outdate(self) -> None:
        if not self._timer.isActive():
            self.hide()

    def _show(self, text: str, cure: QAction | None, is_failure: bool) -> None:
        self._timer.stop()
        self._cure = cure
        self.message.setText(text)
        self.cure_button.setText(cure.text() if cure else "")
        self.cure_button.setVisible(cure is not None)
        restyle(self, "failure", is_failure)
        self.show()

    def _apply_cure(self) -> None:
        self.hide()
        if self._cure:
            self._cure.trigger()
