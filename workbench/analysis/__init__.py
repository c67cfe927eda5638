"""What is worked out from a clustering."""
