"""The threads that keep the window alive, each with the object that gives it work."""
