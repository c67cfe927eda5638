"""Races against other libraries. `docs/performance.md` gives the method and the figures."""
