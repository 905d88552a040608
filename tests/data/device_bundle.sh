#!/bin/sh
# Run in a CUDA variant's container. Makes bundle/, whose `run` works on any node with a GPU.
set -e
prefix=$(dirname "$(dirname "$(command -v mpicc)")")
mkdir -p bundle/bin
cp -a "$prefix/lib" bundle/
cp -L "$prefix/bin/mpiexec" "$prefix/bin/hydra_pmi_proxy" bundle/bin/
mpicc device_buffers.c -lcudart -o bundle/bin/device_buffers
# UCX finds its modules beside its libraries. It may be the toolchain's.
loader=$(readelf -p .interp bundle/bin/mpiexec | grep -o '/.*')
ucx=$("$loader" --list bundle/bin/device_buffers | awk '/libucs/ { print $3 }')
[ -d bundle/lib/ucx ] || cp -a "$(dirname "$(readlink -f "$ucx")")/ucx" bundle/lib/
# glibc and the driver are the node's own.
for file in bundle/bin/* bundle/lib/ucx/*.so; do "$loader" --list "$file" 2>/dev/null || true; done |
  awk '$3 ~ /^\// { print $3 }' | sort -u |
  grep -Ev "^$prefix/|/lib(c|m|dl|rt|pthread|cuda|nvidia-ml)\.so" | xargs cp -L -t bundle/lib
cat > bundle/run <<'END'
#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" UCX_TLS=sm,self,cuda_copy
exec "$here/bin/mpiexec" -n 2 "$here/bin/device_buffers"
END
chmod +x bundle/run
