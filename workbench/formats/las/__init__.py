"""Reads and writes the ASPRS LAS format, with LAZ and COPC, through laspy and lazrs."""
