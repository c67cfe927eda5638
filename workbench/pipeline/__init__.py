"""The one path from a cloud to labels, which every front end calls."""
