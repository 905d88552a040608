#include <cstdio>

#ifdef SEPARATE
extern __device__ unsigned step(unsigned);
#else
static __device__ unsigned step(unsigned x) { return (x * 3 + 1) ^ (x >> 3); }
#endif

template <unsigned ROUNDS> __global__ void mix(unsigned *values) {
  unsigned value = values[threadIdx.x];
#pragma unroll
  for (unsigned i = 0; i < ROUNDS; i++) value = step(value) ^ i;
  values[threadIdx.x] = value;
}

extern "C" int launch() {
  unsigned host[32], *device;
  for (unsigned i = 0; i < 32; i++) host[i] = i;
  cudaMalloc(&device, sizeof host);
  cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
  mix<1><<<1, 32>>>(device);
  mix<100><<<1, 32>>>(device);
  mix<400><<<1, 32>>>(device);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  cudaError_t error = cudaGetLastError();
  if (error) fprintf(stderr, "%s\n", cudaGetErrorString(error));
  for (unsigned value : host) printf("%u\n", value);
  return fflush(stdout) || error;
}
