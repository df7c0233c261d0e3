"""Dense operators: the square root, effects and the recursion."""
