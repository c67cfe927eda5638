"""The steps of the terrain filter for airborne scans."""
