"""Why an MPI library is as large as it is, and the edits that would shrink it."""
