"""What `simstudy.run` and `simstudy.load` return."""

from simstudy.results.results import Results


class Study(Results):
    """`summary`, `replicates`, `failures`, `performance` and `compare` are DataFrames."""
