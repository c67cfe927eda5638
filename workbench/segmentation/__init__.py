"""The one type for a clustering, with its numbering, its colours and its corrections."""
