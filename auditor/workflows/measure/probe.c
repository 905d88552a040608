/* mpiaudit's MPI test program: `probe PART RANKS`. Results are lines that start with "probe:". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { MAX_SIZE = 1 << 20, MAX_DEPTH = 4, ROUNDS = 7 };

static int rank, ranks;

/* Waits first, because a launcher that sees the abort drops output that it has not yet read. */
static void abort_job(void) {
    fflush(stdout);
    sleep(1);
    MPI_Abort(WORLD, 1);
}

static void *zeroed(size_t bytes) {
    void *buffer = calloc(bytes + 1, 1);
    if (!buffer) {
        fprintf(stderr, "probe: wrong result from calloc: no memory for %zu bytes\n", bytes);
        abort_job();
    }
    return buffer;
}

/* Aborts the job, because a library that corrupts data cannot be trusted to gather failures. */
static void expect(int is_correct, const char *what, long detail) {
    if (!is_correct) {
        printf("probe: wrong %s (%ld) on rank %d\n", what, detail, rank);
        abort_job();
    }
}

static double test_value(int sender, long i) { return sender * 1e7 + i + 0.25; }

static double *make_values(int sender, long count) {
    double *buffer = zeroed(count * sizeof(double));
    for (long i = 0; i < count; i++)
        buffer[i] = test_value(sender, i);
    return buffer;
}

static void expect_values(const double *result, int sender, long count, const char *what) {
    for (long i = 0; i < count; i++)
        expect(result[i] == test_value(sender, i), what, count);
}

/* Sends around a ring, from empty messages up to sizes that use the rendezvous protocol. */
static void point_to_point(void) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks, received;
    for (long count = 0; count <= MAX_SIZE; count = count * 8 + 1) {
        double *sendbuf = make_values(rank, count), *recvbuf = zeroed(count * sizeof(double));
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(recvbuf, count, MPI_DOUBLE, MPI_ANY_SOURCE, count % 1000, WORLD, &request);
        MPI_Send(sendbuf, count, MPI_DOUBLE, next, count % 1000, WORLD);
        MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &received);
        expect(status.MPI_SOURCE == previous && received == count, "status of MPI_Irecv", count);
        expect_values(recvbuf, previous, count, "doubles from MPI_Send");
        free(sendbuf), free(recvbuf);
    }
}

static void collectives(void) {
    for (long count = 1; count <= 1 << 16; count *= 256) {
        long all = count * ranks;
        double *sendbuf = make_values(rank, all), *result = make_values(rank, all);
        MPI_Bcast(result, count, MPI_DOUBLE, ranks - 1, WORLD);
        expect_values(result, ranks - 1, count, "doubles from MPI_Bcast");
        MPI_Allreduce(sendbuf, result, count, MPI_DOUBLE, MPI_SUM, WORLD);
        for (long i = 0; i < count; i++)
            expect(result[i] == (test_value(0, i) + test_value(ranks - 1, i)) / 2 * ranks,
                   "sums from MPI_Allreduce", count);
        MPI_Allgather(sendbuf, count, MPI_DOUBLE, result, count, MPI_DOUBLE, WORLD);
        for (int from = 0; from < ranks; from++)
            expect_values(result + from * count, from, count, "doubles from MPI_Allgather");
        MPI_Alltoall(sendbuf, count, MPI_DOUBLE, result, count, MPI_DOUBLE, WORLD);
        for (long i = 0; i < all; i++)
            expect(result[i] == test_value(i / count, rank * count + i % count),
                   "doubles from MPI_Alltoall", count);
        free(sendbuf), free(result);
    }
}

/* A datatype of nested vectors, with each element's offset computed independently of MPI. */
typedef struct {
    MPI_Datatype type;
    long count, span, *offsets;
} NestedType;

/* Each level has `inner` blocks, except the outermost, which has enough to reach ELEMENTS. */
static NestedType make_nested(int depth, int inner) {
    enum { ELEMENTS = 1 << 16 };
    NestedType nested = {MPI_DOUBLE, 1, 1, zeroed(ELEMENTS * sizeof(long))};
    for (int level = 1; level <= depth; level++) {
        long blocks = level < depth ? inner : ELEMENTS / nested.count, stride = nested.span + level;
        MPI_Datatype part = nested.type;
        MPI_Type_create_hvector(blocks, 1, stride * sizeof(double), part, &nested.type);
        if (level > 1)
            MPI_Type_free(&part);
        for (long i = nested.count; i < blocks * nested.count; i++)
            nested.offsets[i] = nested.offsets[i % nested.count] + i / nested.count * stride;
        nested.count *= blocks, nested.span = blocks * stride;
    }
    MPI_Type_commit(&nested.type);
    return nested;
}

static void free_nested(NestedType *nested) { MPI_Type_free(&nested->type), free(nested->offsets); }

/* Checks that the elements contain the sender's values, and that the gaps are still zero. */
static void expect_nested(double *result, const NestedType *nested, int from, const char *what,
                          int depth) {
    for (long i = 0; i < nested->count; i++) {
        expect(result[nested->offsets[i]] == test_value(from, nested->offsets[i]), what, depth);
        result[nested->offsets[i]] = 0;
    }
    for (long i = 0; i < nested->span; i++)
        expect(result[i] == 0, what, depth);
}

static void ring_shift(void *from, void *to, MPI_Datatype sent, int count, MPI_Datatype received) {
    MPI_Sendrecv(from, 1, sent, (rank + 1) % ranks, 0, to, count, received,
                 (rank + ranks - 1) % ranks, 0, WORLD, MPI_STATUS_IGNORE);
}

static void datatypes(void) {
    int previous = (rank + ranks - 1) % ranks;
    for (int depth = 1; depth <= MAX_DEPTH; depth++) {
        NestedType nested = make_nested(depth, 8);
        double *sendbuf = make_values(rank, nested.span);
        double *recvbuf = zeroed(nested.span * sizeof(double));
        ring_shift(sendbuf, recvbuf, nested.type, 1, nested.type);
        expect_nested(recvbuf, &nested, previous, "data in a datatype of depth", depth);
        ring_shift(sendbuf, recvbuf, nested.type, nested.count, MPI_DOUBLE);
        for (long i = 0; i < nested.count; i++)
            expect(recvbuf[i] == test_value(previous, nested.offsets[i]),
                   "order in a datatype of depth", depth);
        free_nested(&nested), free(sendbuf), free(recvbuf);
    }
}

/* Looks in the GPU runtime that the MPI library loaded, so the probe needs no GPU toolkit. */
static void *gpu_function(const char *name) {
    char full[64];
    snprintf(full, sizeof full, "cuda%s", name);
    void *function = dlsym(RTLD_DEFAULT, full);
    snprintf(full, sizeof full, "hip%s", name);
    return function ? function : dlsym(RTLD_DEFAULT, full);
}

static void copy(void *to, const void *from, size_t bytes) {
    enum { MEMCPY_DEFAULT = 4 };
    int (*run)(void *, const void *, size_t, int) = gpu_function("Memcpy");
    int (*finish)(void) = gpu_function("DeviceSynchronize");
    expect(!run(to, from, bytes, MEMCPY_DEFAULT) && !finish(),
           "copy of bytes to or from the GPU", bytes);
}

static void *copy_to_gpu(const void *content, size_t bytes) {
    int (*allocate)(void **, size_t) = gpu_function("Malloc");
    void *buffer = NULL;
    expect(!allocate(&buffer, bytes), "allocation of bytes on the GPU", bytes);
    copy(buffer, content, bytes);
    return buffer;
}

static void device_buffers(void) {
    for (int depth = 1; depth <= 3; depth++) {
        NestedType nested = make_nested(depth, 8);
        size_t bytes = nested.span * sizeof(double);
        double *sendbuf = make_values(rank, nested.span), *result = zeroed(bytes);
        void *recvbuf = copy_to_gpu(result, bytes);
        ring_shift(copy_to_gpu(sendbuf, bytes), recvbuf, nested.type, 1, nested.type);
        copy(result, recvbuf, bytes);
        expect_nested(result, &nested, (rank + ranks - 1) % ranks, "GPU data of depth", depth);
        free_nested(&nested), free(sendbuf), free(result);
    }
}

static int print_library(struct dl_phdr_info *library, size_t size, void *unused) {
    char path[PATH_MAX];
    (void)size, (void)unused;
    if (realpath(library->dlpi_name, path))
        printf("probe: loaded %s\n", path);
    return 0;
}

static void describe(void) {
    int gpus = 0, (*count)(int *) = gpu_function("GetDeviceCount");
    const char *(*glibc_version)(void) = dlsym(RTLD_DEFAULT, "gnu_get_libc_version");
    Dl_info library;
    if (dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &library))
        printf("probe: library %s\n", library.dli_fname);
    if (glibc_version)
        printf("probe: glibc %s\n", glibc_version());
    if (count)
        printf("probe: gpus %d\n", count(&gpus) ? 0 : gpus);
    printf("probe: done\n");
}

static int ascending(const void *one, const void *other) {
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static double median_microseconds(double seconds[ROUNDS]) {
    qsort(seconds, ROUNDS, sizeof(double), ascending);
    return seconds[ROUNDS / 2] * 1e6;
}

/* Times half a round trip. Two warm-up rounds set the trip count: ranks on one core are slow. */
static void latency(void) {
    char *buffer = zeroed(MAX_SIZE);
    for (long bytes = 1; bytes <= MAX_SIZE; bytes *= 4) {
        double seconds[ROUNDS], one_way = 0;
        int trips = 4;
        for (int round = -2; round < ROUNDS; round++) {
            double started = MPI_Wtime();
            for (int step = 0; step < 2 * trips; step++)
                if (step % 2 == rank)
                    MPI_Send(buffer, bytes, MPI_BYTE, !rank, 0, WORLD);
                else
                    MPI_Recv(buffer, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
            one_way = (MPI_Wtime() - started) / trips / 2;
            if (round >= 0)
                seconds[round] = one_way;
            else {
                trips = 1 + 0.005 / (one_way + 1e-7);
                MPI_Bcast(&trips, 1, MPI_INT, 0, WORLD);
            }
        }
        if (!rank)
            printf("probe: row %ld %d %.3f\n", bytes, trips, median_microseconds(seconds));
    }
}

static void time_packing(int depth, int inner) {
    enum { REPEATS = 10 };
    NestedType nested = make_nested(depth, inner);
    int bytes;
    MPI_Pack_size(1, nested.type, WORLD, &bytes);
    double *unpacked = make_values(0, nested.span), *packed = zeroed(bytes), seconds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double started = MPI_Wtime();
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            int written = 0, read = 0;
            MPI_Pack(unpacked, 1, nested.type, packed, bytes, &written, WORLD);
            MPI_Unpack(packed, bytes, &read, unpacked, 1, nested.type, WORLD);
        }
        seconds[round] = (MPI_Wtime() - started) / REPEATS;
    }
    expect_values(unpacked, 0, nested.span, "doubles from MPI_Unpack");
    printf("probe: row %d %d %ld %.3f\n", depth, inner, nested.count * (long)sizeof(double),
           median_microseconds(seconds));
    free_nested(&nested), free(unpacked), free(packed);
}

/* Every case packs the same number of bytes. Small inner blocks are the worst case for a shallow engine. */
static void packing(void) {
    for (int inner = 2; inner <= 16; inner *= 8)
        for (int depth = 2; depth <= MAX_DEPTH; depth++)
            time_packing(depth, inner);
}

static long read_bytes(const char *file, const char *format) {
    char line[256];
    long kibibytes = 0;
    FILE *stream = fopen(file, "r");
    while (stream && fgets(line, sizeof line, stream) && sscanf(line, format, &kibibytes) != 1) {}
    if (stream)
        fclose(stream);
    return kibibytes * 1024;
}

/* Measures after an all-to-all exchange, because MPI opens connections on first use. */
static void memory(void) {
    int *sent = zeroed(ranks * sizeof(int)), *received = zeroed(ranks * sizeof(int));
    long usage[3], sums[3];
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, WORLD);
    MPI_Barrier(WORLD);
    usage[0] = read_bytes("/proc/self/status", "VmRSS: %ld");
    usage[1] = read_bytes("/proc/self/smaps_rollup", "Pss: %ld");
    usage[2] = read_bytes("/proc/self/status", "VmSize: %ld");
    MPI_Allreduce(usage, sums, 3, MPI_LONG, MPI_SUM, WORLD);
    if (!rank)
        printf("probe: row %d %ld %ld %ld\n", ranks, sums[0] / ranks, sums[1] / ranks,
               sums[2] / ranks);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"point-to-point", point_to_point}, {"collectives", collectives},
                 {"datatypes", datatypes},           {"device-buffers", device_buffers},
                 {"latency", latency},               {"packing", packing},
                 {"memory", memory}};
    if (argc != 3) {
        describe();
        return 0;
    }
    const char *part = argv[1];
    int expected_ranks = atoi(argv[2]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    /* Under another MPI's launcher, each process would run alone and pass every check. */
    expect(ranks == expected_ranks, "size of MPI_COMM_WORLD, perhaps from another MPI's launcher",
           ranks);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (!strcmp(parts[i].name, part))
            parts[i].run();
    /* List the libraries only now, when MPI has loaded its plugins too. */
    if (!rank && !strcmp(part, "point-to-point"))
        dl_iterate_phdr(print_library, NULL);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    if (!rank)
        printf("probe: done\n");
    return 0;
}
