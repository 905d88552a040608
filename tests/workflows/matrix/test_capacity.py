import pytest

from auditor.spec.matrix import Job
from auditor.workflows.matrix.cells import Cell
from auditor.workflows.matrix.runners import ResourceShare, share_for

GB = 10**9


def cores_of_started_cells(cores, gigabytes, *resources):
    waiting = [Cell("c", {}, Job.model_validate({"resources": wanted})) for wanted in resources]
    taken = []
    while waiting and (share := share_for(waiting, taken, ResourceShare(cores, gigabytes * GB))):
        taken.append(share)
        waiting.pop(0)
    return [share.cores for share in taken]


@pytest.mark.parametrize(
    ("machine", "resources", "cores"),
    [
        ((64, 256), [{}] * 3, [21, 21, 22]),
        ((2, 24), [{}] * 3, [1, 1]),
        ((64, 6), [{}] * 3, [2, 2, 2]),
        ((64, 2), [{}] * 3, [1, 1]),
        ((16, 64), [{"cores": 6}] * 3, [6, 6]),
        ((16, 64), [{"memory": "30 GB"}] * 4, [8, 8]),
        ((4, 8), [{"cores": 32, "memory": "100 GB"}] * 2, [4]),
    ],
)
def test_cells_share_what_the_machine_has(machine, resources, cores):
    assert cores_of_started_cells(*machine, *resources) == cores


@pytest.mark.parametrize(
    ("written", "queue_time", "timeout"),
    [
        ({}, 14_400, 13_680),
        ({"timeout": "1h"}, 4_200, 3_600),
        ({"timeout": "5h"}, 18_600, 18_000),
        ({"timeout": "3h", "scheduler": {"time": "1:00:00"}}, 3_600, 3_420),
    ],
)
def test_a_build_stops_before_the_scheduler_stops_it(written, queue_time, timeout):
    job = Job.model_validate(written)
    assert (job.seconds_in_queue, job.timeout_in_queue) == (queue_time, timeout)
