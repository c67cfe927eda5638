"""Delimited text files such as CSV, XYZ and PTS, as people and programs really save them."""
