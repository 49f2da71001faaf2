"""The paper's smoother: a series that is orthonormal over the observations, shrunk term by term (Section 2.6)."""
