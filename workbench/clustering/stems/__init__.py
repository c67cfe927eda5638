from workbench.clustering.stems.algorithm import Stems

__all__ = ["Stems"]
