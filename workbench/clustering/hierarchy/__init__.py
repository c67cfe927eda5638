"""The spanning tree that holds DBSCAN's clusters at every radius, and HDBSCAN's choice from it."""
