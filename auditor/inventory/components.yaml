# A symbol belongs to the first component with a pattern that matches the start of its name.
#   symbols   regular expressions, with no capturing groups
#   requires  the component counts only in files that define a symbol matching this pattern
#   kernels   a GPU image belongs to the component if this pattern is found near its start
yaksa:
  symbols: [yaks, '_Z.*?yaksuri_']
  kernels: yaksuri_
fortran:
  symbols: ['p?mpix?r?_', '__p?mpix?_', mpirinit, 'MPIR_\w+_cdesc$', cdesc_, 'ompi_\w+_f(?:08_?)?$']
  requires: '(?:p?mpix?r?|__mpi)_\w+_$|__mpi_\w+_MOD_'
romio:
  symbols: [ADIO, MPIO, 'P?MPI_File_', 'MPIR_File_\w+_impl$', mca_io_romio, romio_]
  requires: ADIO
hwloc:
  symbols: ['(?:opal_)?hwloc\d*_']
  requires: '\w*hwloc\w*_topology_load$'
json-c:
  symbols: [json_, _json_c_, lh_, array_list_, printbuf_, sprintbuf]
  requires: json_tokener_
libfabric:
  symbols: ['(?:o?fi|fid|util|hook|sock|tcpx|xnet|udpx|rx[dm]|smr|sm2|mrail|vrb|efa|opx|cxip)_',
            'psm[ix]?[23]?_', ips_]
  # MPICH has ofi_ functions of its own.
  requires: 'fi_(?:getinfo|ini|param_define)|fi_prov_ini'
ucx:
  symbols: ['uc[mpst]_']
openmpi:
  symbols: ['(?:ompi|opal|orte|mca|nbc|NBC|OMPI|oshmem)_', 'P?MPI[A-Z]*_', MPL_, '_ZNK?\dP?MPI\d']
  requires: '(?:ompi|opal|orte|mca)_'
mpich:
  symbols: ['[PQ]?MPIX?_', 'MPI[A-Z]+_', 'MPL[A-Z]*_', 'PMI[2UI]?_', HYD, '_ZNK?\dP?MPI\d',
            '(?:long|short)_(?:gen|spc)\d', '(?:generic|specific)_err_msgs']
  # A profiler defines MPI_ functions too.
  requires: 'MPI[DIR]+_|HYD'
  kernels: MPL_gpu_
