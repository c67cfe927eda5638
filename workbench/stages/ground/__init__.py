"""Ground removal: stages that separate the ground from the objects on it."""
