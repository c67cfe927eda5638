"""The passes with which a survey larger than memory is clustered. Each is a set of tasks."""
