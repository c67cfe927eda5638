"""PCD, the format of the Point Cloud Library.

The header only describes a numpy record type. pypcd4 refuses real files over old versions,
`COUNT 0` and stray spaces, and Open3D reads float64 as zeros.
"""
