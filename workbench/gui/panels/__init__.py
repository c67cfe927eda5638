"""The widgets around the view."""
