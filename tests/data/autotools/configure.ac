AC_INIT([mpich], [4.1.1])
AM_INIT_AUTOMAKE([foreign])
LT_INIT
AC_ARG_WITH([hwloc])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
