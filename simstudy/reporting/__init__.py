"""Drawing. These modules take finished tables and compute no statistics."""
