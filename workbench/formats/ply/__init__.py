"""PLY: the vertices of any file, and the coloured export.

The header only describes a numpy record type. plyfile refuses headers that old Blender and other
programs write, is 20 times slower on ASCII, and is under the GPL.
"""
