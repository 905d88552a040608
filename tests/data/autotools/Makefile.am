lib_LTLIBRARIES = libmpi.la
libmpi_la_SOURCES = mpi.c
libmpi_la_LDFLAGS = -version-info 12
