"""Recordings of many frames: their sources, poses, tracks and exports."""
