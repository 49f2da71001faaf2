"""A study packed for a referee, and the check that a referee runs on it."""
