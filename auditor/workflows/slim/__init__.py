"""Write a smaller copy of GPU libraries that are already built."""
