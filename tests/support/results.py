"""Benchmark output, either synthetic or recorded from real runs."""

from pathlib import Path

RECORDED = Path(__file__).parents[1] / "data/benchmarks"
FINISHED = "\n# All processes entering MPI_Finalize\n"
SIZES = (0, 4, 8, 16, 32)
PROFILE = """\
                      400         500  40.000000  90.000000  50.000000 50.000000
MPI_Barrier             3           3   0.010000  33.000000  30.000000 30.000000
MPI_Alltoall           90          90  17.000000  19.000000  18.000000 18.000000
MPI_Wait               10          20   0.000100   4.000000   2.000000  2.000000
"""


def recorded(name):
    return (RECORDED / f"{name}.txt").read_text()


def imb(name="Allreduce", ranks=2, sizes=SIZES, factor=1, end=FINISHED):
    rows = (f"{n:>13}{1000:>13}" + f"{(2 + n) * factor:>13.2f}" * 3 + "\n" for n in sizes)
    return (
        f"#---------\n# Benchmarking {name} \n# #processes = {ranks} \n#---------\n"
        "       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]\n"
        f"{''.join(rows)}{end}"
    )


def osu(name="Latency", heading="Latency (us)", sizes=SIZES[1:], factor=1):
    rows = (f"{n:<10}{(2 + n) * factor:>18.2f}\n" for n in sizes)
    return f"# OSU MPI {name} Test v7.4\n# Size          {heading}\n{''.join(rows)}"
