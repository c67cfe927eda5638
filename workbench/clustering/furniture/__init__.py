"""Instance segmentation of the furniture, people and things in a room."""

from workbench.clustering.furniture.algorithm import Furniture as Furniture
