"""Tables of text as people, scanners and spreadsheets save them, PTS included."""
