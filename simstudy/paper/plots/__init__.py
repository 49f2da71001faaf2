"""Drawing the paper's figures from their numbers."""
