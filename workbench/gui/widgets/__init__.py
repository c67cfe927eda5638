"""Widgets in the window's style that know nothing of clouds or recipes."""
