"""A computed verdict on a claim, the user's own or one of the paper's. Nothing outside paper/ knows the paper."""
