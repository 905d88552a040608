"""Models of the facts about an install, and of the documents that mpiaudit saves."""
