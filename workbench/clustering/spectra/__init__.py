"""The parts of spectral clustering: graphs, their Laplacians, and the eigenvectors of those."""
