/* mpiaudit's probe: `probe PART`. It reports on lines that start with "probe:". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { LARGEST = 1 << 20, DEEPEST = 4, ROUNDS = 7 };

static int rank, ranks;

static void *room(size_t bytes) {
    void *buffer = calloc(bytes + 1, 1);
    if (!buffer) {
        fprintf(stderr, "probe: wrong no memory for %zu bytes\n", bytes);
        MPI_Abort(WORLD, 1);
    }
    return buffer;
}

/* Stops at once, since a library that gives wrong data cannot be asked to gather the news. */
static void expect(int is_right, const char *what, long detail) {
    if (!is_right) {
        printf("probe: wrong %s (%ld) on rank %d\n", what, detail, rank);
        fflush(stdout);
        MPI_Abort(WORLD, 1);
    }
}

static double value(int of_rank, long at) { return of_rank * 1e7 + at + 0.25; }

static double *filled(int of_rank, long count) {
    double *buffer = room(count * sizeof(double));
    for (long at = 0; at < count; at++)
        buffer[at] = value(of_rank, at);
    return buffer;
}

static void expect_values(const double *found, int of_rank, long count, const char *what) {
    for (long at = 0; at < count; at++)
        expect(found[at] == value(of_rank, at), what, count);
}

/* Round a ring, from no data to sizes that take the rendezvous protocol. */
static void point_to_point(void) {
    int next = (rank + 1) % ranks, last = (rank + ranks - 1) % ranks, received;
    for (long count = 0; count <= LARGEST; count = count * 8 + 1) {
        double *ours = filled(rank, count), *theirs = room(count * sizeof(double));
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(theirs, count, MPI_DOUBLE, MPI_ANY_SOURCE, count % 1000, WORLD, &request);
        MPI_Send(ours, count, MPI_DOUBLE, next, count % 1000, WORLD);
        MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &received);
        expect(status.MPI_SOURCE == last && received == count, "status of MPI_Irecv", count);
        expect_values(theirs, last, count, "doubles from MPI_Send");
        free(ours), free(theirs);
    }
}

static void collectives(void) {
    for (long count = 1; count <= 1 << 16; count *= 256) {
        long all = count * ranks;
        double *ours = filled(rank, all), *found = filled(rank, all);
        MPI_Bcast(found, count, MPI_DOUBLE, ranks - 1, WORLD);
        expect_values(found, ranks - 1, count, "doubles from MPI_Bcast");
        MPI_Allreduce(ours, found, count, MPI_DOUBLE, MPI_SUM, WORLD);
        for (long at = 0; at < count; at++)
            expect(found[at] == (value(0, at) + value(ranks - 1, at)) / 2 * ranks,
                   "sums from MPI_Allreduce", count);
        MPI_Allgather(ours, count, MPI_DOUBLE, found, count, MPI_DOUBLE, WORLD);
        for (int from = 0; from < ranks; from++)
            expect_values(found + from * count, from, count, "doubles from MPI_Allgather");
        MPI_Alltoall(ours, count, MPI_DOUBLE, found, count, MPI_DOUBLE, WORLD);
        for (long at = 0; at < all; at++)
            expect(found[at] == value(at / count, rank * count + at % count),
                   "doubles from MPI_Alltoall", count);
        free(ours), free(found);
    }
}

/* Vectors of vectors, with each element's place worked out apart from MPI. */
typedef struct {
    MPI_Datatype type;
    long count, span, *places;
} Nest;

/* Each level has `inner` blocks, but for the outermost, which has as many as are left. */
static Nest nest(int depth, int inner) {
    enum { ELEMENTS = 1 << 16 };
    Nest made = {MPI_DOUBLE, 1, 1, room(ELEMENTS * sizeof(long))};
    for (int level = 1; level <= depth; level++) {
        long blocks = level < depth ? inner : ELEMENTS / made.count, stride = made.span + level;
        MPI_Datatype part = made.type;
        MPI_Type_create_hvector(blocks, 1, stride * sizeof(double), part, &made.type);
        if (level > 1)
            MPI_Type_free(&part);
        for (long at = made.count; at < blocks * made.count; at++)
            made.places[at] = made.places[at % made.count] + at / made.count * stride;
        made.count *= blocks, made.span = blocks * stride;
    }
    MPI_Type_commit(&made.type);
    return made;
}

static void forget(Nest *made) { MPI_Type_free(&made->type), free(made->places); }

/* The elements hold the sender's values, and the gaps are still zero. */
static void expect_nested(double *found, const Nest *made, int from, const char *what, int depth) {
    for (long at = 0; at < made->count; at++) {
        expect(found[made->places[at]] == value(from, made->places[at]), what, depth);
        found[made->places[at]] = 0;
    }
    for (long at = 0; at < made->span; at++)
        expect(found[at] == 0, what, depth);
}

static void pass_on(void *ours, void *theirs, MPI_Datatype sent, int count, MPI_Datatype received) {
    MPI_Sendrecv(ours, 1, sent, (rank + 1) % ranks, 0, theirs, count, received,
                 (rank + ranks - 1) % ranks, 0, WORLD, MPI_STATUS_IGNORE);
}

static void datatypes(void) {
    int last = (rank + ranks - 1) % ranks;
    for (int depth = 1; depth <= DEEPEST; depth++) {
        Nest made = nest(depth, 8);
        double *ours = filled(rank, made.span), *theirs = room(made.span * sizeof(double));
        pass_on(ours, theirs, made.type, 1, made.type);
        expect_nested(theirs, &made, last, "data in a datatype of depth", depth);
        pass_on(ours, theirs, made.type, made.count, MPI_DOUBLE);
        for (long at = 0; at < made.count; at++)
            expect(theirs[at] == value(last, made.places[at]), "order in a datatype of depth", depth);
        forget(&made), free(ours), free(theirs);
    }
}

/* The GPU's runtime is the one that the library brought in, so no toolkit is needed here. */
static void *of_the_gpu(const char *name) {
    char full[64];
    snprintf(full, sizeof full, "cuda%s", name);
    void *found = dlsym(RTLD_DEFAULT, full);
    snprintf(full, sizeof full, "hip%s", name);
    return found ? found : dlsym(RTLD_DEFAULT, full);
}

static void copy(void *to, const void *from, size_t bytes) {
    enum { EITHER_WAY = 4 };
    int (*run)(void *, const void *, size_t, int) = of_the_gpu("Memcpy");
    int (*finish)(void) = of_the_gpu("DeviceSynchronize");
    expect(!run(to, from, bytes, EITHER_WAY) && !finish(), "copy of bytes to or from the GPU", bytes);
}

static void *on_the_gpu(const void *content, size_t bytes) {
    int (*allocate)(void **, size_t) = of_the_gpu("Malloc");
    void *buffer = NULL;
    expect(!allocate(&buffer, bytes), "allocation of bytes on the GPU", bytes);
    copy(buffer, content, bytes);
    return buffer;
}

static void device_buffers(void) {
    for (int depth = 1; depth <= 3; depth++) {
        Nest made = nest(depth, 8);
        size_t bytes = made.span * sizeof(double);
        double *ours = filled(rank, made.span), *found = room(bytes);
        void *theirs = on_the_gpu(found, bytes);
        pass_on(on_the_gpu(ours, bytes), theirs, made.type, 1, made.type);
        copy(found, theirs, bytes);
        expect_nested(found, &made, (rank + ranks - 1) % ranks, "GPU data of depth", depth);
        forget(&made), free(ours), free(found);
    }
}

static int name_library(struct dl_phdr_info *library, size_t size, void *unused) {
    char path[PATH_MAX];
    (void)size, (void)unused;
    if (realpath(library->dlpi_name, path))
        printf("probe: loaded %s\n", path);
    return 0;
}

static void describe(void) {
    int gpus = 0, (*count)(int *) = of_the_gpu("GetDeviceCount");
    Dl_info library;
    if (dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &library))
        printf("probe: library %s\n", library.dli_fname);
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

/* Half of a round trip. Two ranks on one core take turns slowly, so the first trips set the pace. */
static void latency(void) {
    char *buffer = room(LARGEST);
    for (long bytes = 1; bytes <= LARGEST; bytes *= 4) {
        double seconds[ROUNDS], each = 0;
        int trips = 4;
        for (int round = -2; round < ROUNDS; round++) {
            double began = MPI_Wtime();
            for (int step = 0; step < 2 * trips; step++)
                if (step % 2 == rank)
                    MPI_Send(buffer, bytes, MPI_BYTE, !rank, 0, WORLD);
                else
                    MPI_Recv(buffer, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
            each = (MPI_Wtime() - began) / trips / 2;
            if (round >= 0)
                seconds[round] = each;
            else {
                trips = 1 + 0.005 / (each + 1e-7);
                MPI_Bcast(&trips, 1, MPI_INT, 0, WORLD);
            }
        }
        if (!rank)
            printf("probe: row %ld %d %.3f\n", bytes, trips, median_microseconds(seconds));
    }
}

static void time_packing(int depth, int inner) {
    enum { REPEATS = 10 };
    Nest made = nest(depth, inner);
    int bytes;
    MPI_Pack_size(1, made.type, WORLD, &bytes);
    double *spread = filled(0, made.span), *packed = room(bytes), seconds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double began = MPI_Wtime();
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            int written = 0, read = 0;
            MPI_Pack(spread, 1, made.type, packed, bytes, &written, WORLD);
            MPI_Unpack(packed, bytes, &read, spread, 1, made.type, WORLD);
        }
        seconds[round] = (MPI_Wtime() - began) / REPEATS;
    }
    expect_values(spread, 0, made.span, "doubles from MPI_Unpack");
    printf("probe: row %d %d %ld %.3f\n", depth, inner, made.count * (long)sizeof(double),
           median_microseconds(seconds));
    forget(&made), free(spread), free(packed);
}

/* The same bytes each time. Small inner parts are the worst case for a shallow engine. */
static void packing(void) {
    for (int inner = 2; inner <= 16; inner *= 8)
        for (int depth = 2; depth <= DEEPEST; depth++)
            time_packing(depth, inner);
}

static long bytes_of(const char *file, const char *format) {
    char line[256];
    long kibibytes = 0;
    FILE *stream = fopen(file, "r");
    while (stream && fgets(line, sizeof line, stream) && sscanf(line, format, &kibibytes) != 1) {}
    if (stream)
        fclose(stream);
    return kibibytes * 1024;
}

/* After each rank has spoken to every other, since connections are made when first used. */
static void memory(void) {
    int *sent = room(ranks * sizeof(int)), *received = room(ranks * sizeof(int));
    long ours[3], sums[3];
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, WORLD);
    MPI_Barrier(WORLD);
    ours[0] = bytes_of("/proc/self/status", "VmRSS: %ld");
    ours[1] = bytes_of("/proc/self/smaps_rollup", "Pss: %ld");
    ours[2] = bytes_of("/proc/self/status", "VmSize: %ld");
    MPI_Allreduce(ours, sums, 3, MPI_LONG, MPI_SUM, WORLD);
    if (!rank)
        printf("probe: row %d %ld %ld %ld\n", ranks, sums[0] / ranks, sums[1] / ranks, sums[2] / ranks);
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
    const char *asked = argv[1];
    int expected_ranks = atoi(argv[2]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    /* Under another MPI's launcher, each process is a world of its own and all would seem well. */
    expect(ranks == expected_ranks, "size of MPI_COMM_WORLD, as from another MPI's launcher", ranks);
    for (size_t at = 0; at < sizeof parts / sizeof *parts; at++)
        if (!strcmp(parts[at].name, asked))
            parts[at].run();
    /* Now, when MPI has loaded its plugins too. */
    if (!rank && !strcmp(asked, "point-to-point"))
        dl_iterate_phdr(name_library, NULL);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    if (!rank)
        printf("probe: done\n");
    return 0;
}
