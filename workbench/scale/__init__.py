"""Beyond one cloud in memory: batches of files and tiles of a survey, on Dask."""
