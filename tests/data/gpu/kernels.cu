#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

extern "C" __global__ void fill(int *x) { x[threadIdx.x] = 1; }

template <class T> __global__ void twice(T *x) { x[threadIdx.x] += x[threadIdx.x]; }
template __global__ void twice(int *);
template __global__ void twice(float *);
