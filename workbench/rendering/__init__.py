"""How a cloud is seen, without Qt: the camera and the scene, and pictures that need no display."""
