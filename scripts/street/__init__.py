"""A simulated LiDAR sweep of a street: solids make models, models a scene, and a sensor scans it.

Lengths are in metres. x points along the street, y to the left and z up.
"""
