/* Strided data in GPU memory, packed and sent: each step launches one of yaksa's kernels. */
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 1 << 16, BYTES = COUNT * sizeof(double) };

static double source[COUNT], expected[COUNT], found[COUNT];
static int rank, failures;

static double *on_device(const double *content) {
    void *buffer;
    if (cudaMalloc(&buffer, BYTES) || cudaMemcpy(buffer, content, BYTES, cudaMemcpyDefault)) {
        fprintf(stderr, "no GPU memory: %s\n", cudaGetErrorString(cudaGetLastError()));
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    cudaDeviceSynchronize();
    return buffer;
}

static void compare(const char *type, const char *step, double *device) {
    cudaMemcpy(found, device, BYTES, cudaMemcpyDefault);
    int is_right = !memcmp(found, expected, BYTES);
    failures += !is_right;
    printf("rank %d: %s, %s: %s\n", rank, type, step, is_right ? "right" : "WRONG");
    cudaFree(device);
}

/* The same calls on host memory say what is right. */
static void check(const char *name, MPI_Datatype type, int peer) {
    static const double zeros[COUNT];
    double *from = on_device(source), *to = on_device(zeros);
    int at = 0;
    MPI_Type_commit(&type);

    memset(expected, 0, BYTES);
    MPI_Pack(source, 1, type, expected, BYTES, &at, MPI_COMM_WORLD);
    at = 0;
    MPI_Pack(from, 1, type, to, BYTES, &at, MPI_COMM_WORLD);
    compare(name, "packed", to);

    memset(expected, 0, BYTES);
    to = on_device(zeros);
    MPI_Sendrecv(source, 1, type, peer, 0, expected, 1, type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(from, 1, type, peer, 0, to, 1, type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    compare(name, "sent", to);
    cudaFree(from);
}

int main(int argc, char **argv) {
    int ranks;
    MPI_Datatype vector, nested;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 0; i < COUNT; i++)
        source[i] = i + 1;
    MPI_Type_vector(100, 3, 5, MPI_DOUBLE, &vector);
    MPI_Type_create_hvector(20, 2, 2000 * sizeof(double), vector, &nested);
    check("depth 1", vector, ranks - 1 - rank);
    check("depth 2", nested, ranks - 1 - rank);
    MPI_Type_free(&nested);
    MPI_Type_free(&vector);
    MPI_Finalize();
    return failures;
}
