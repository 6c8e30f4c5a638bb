"""mpi4py: views, requests, ordered access and exceptions. Usage: with_mpi4py.py write|read FILE."""

import sys

import numpy as np
from mpi4py import MPI

action, name = sys.argv[1:]
world = MPI.COMM_WORLD
grid = np.arange(200 * 50 * world.size, dtype="i").reshape(200, -1)
block = grid[:, 50 * world.rank : 50 * (world.rank + 1)].copy()
header = np.array([world.rank + 1], dtype="i")
columns = MPI.INT.Create_subarray(grid.shape, block.shape, (0, 50 * world.rank)).Commit()

if action == "write":
    file = MPI.File.Open(world, name, MPI.MODE_CREATE | MPI.MODE_WRONLY)
    file.Write_ordered(header)
    file.Set_view(4 * world.size, MPI.INT, columns)
    file.Write_all(block[:100])
    MPI.Request.Waitall([file.Iwrite(row) for row in block[100:]])
    file.Close()
    world.Barrier()
    assert np.array_equal(np.fromfile(name, "i"), np.concatenate([range(1, world.size + 1), grid.ravel()]))
else:
    got, status = np.zeros_like(block), MPI.Status()
    file = MPI.File.Open(world, name)
    file.Set_view(4 * world.size, MPI.INT, columns)
    file.Read_all(got, status)
    assert status.Get_count(MPI.INT) == block.size
    assert np.array_equal(got, block)
    file.Close()
    try:
        MPI.File.Open(world, "no such file")
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_NO_SUCH_FILE
    else:
        raise AssertionError("a missing file was opened")
