def wrapper(root, name="mpicc", compiler="gcc", cflags="", ldflags="", extra=""):
    """Write a wrapper like MPICH's, with `final_cflags` on line 6 and `final_ldflags` on line 7."""
    path = root / "bin" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""\
#!/bin/bash
# @CC@ and -O3 are replaced by configure
prefix=/opt/mpich; libdir=${{prefix}}/lib
CC="{compiler}"
static=no; linking=yes; Show=eval
final_cflags="{cflags}"
final_ldflags="{ldflags}"
for arg in "$@"; do
  case "$arg" in -c) linking=no ;; -static-mpi) static=yes ;; -show) Show=echo ;; esac
done
if [ "$static" = yes ]; then final_ldflags="$final_ldflags -flto -L/build/x"; fi
{extra}
if [ "$linking" = yes ]; then
  $Show $CC $final_cflags $final_ldflags "$@" -L$libdir -Wl,-rpath -Wl,$libdir -lmpi
else
  $Show $CC $final_cflags "$@"
fi
""")
    return path
