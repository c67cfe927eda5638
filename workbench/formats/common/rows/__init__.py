"""Rows of text, which CSV, PTX, the meshes and ASCII PLY and PCD all come down to."""
