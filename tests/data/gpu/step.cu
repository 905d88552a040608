__device__ unsigned step(unsigned x) { return (x * 3 + 1) ^ (x >> 3); }
