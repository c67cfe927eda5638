"""What the user can do, by subject: the actions, and what they do to the controller."""
