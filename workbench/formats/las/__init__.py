"""Reads and writes LAS, LAZ and COPC with laspy and lazrs."""
