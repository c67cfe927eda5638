"""ROS 1 and ROS 2 bags, read with no ROS installed.

`storage` indexes a file, `recording` joins files into topics and decodes their messages, `clouds`
turns PointCloud2 into clouds, and `transforms` finds the sensor's poses.
"""
