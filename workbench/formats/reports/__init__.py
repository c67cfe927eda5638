"""Files that are not clouds: tables and pictures."""
