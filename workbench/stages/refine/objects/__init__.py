"""The classes and boxes of the objects in a LiDAR sweep, from their geometry alone."""
