/* Rank 0 sends every other int through a derived datatype, and rank 1 checks them. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, size, data[8] = {0, 1, 2, 3, 4, 5, 6, 7}, got[4];
    MPI_Datatype alternate;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_vector(4, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    if (rank == 0) {
        MPI_Send(data, 1, alternate, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(got, 4, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("rank %d of %d got %d %d %d %d\n", rank, size, got[0], got[1], got[2], got[3]);
    }
    MPI_Type_free(&alternate);
    return MPI_Finalize();
}
