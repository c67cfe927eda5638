"""The parts of region growing: bends, patches, and the merging of regions."""
