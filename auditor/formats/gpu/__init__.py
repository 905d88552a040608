"""The containers in which compilers store GPU code."""
