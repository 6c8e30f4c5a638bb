"""h5py: collective, independent and atomic access. Usage: with_h5py.py write|read FILE."""

import sys

import h5py
import numpy as np
from mpi4py import MPI

action, name = sys.argv[1:]
world = MPI.COMM_WORLD
grid = np.arange(200 * 50 * world.size).reshape(200, -1)
mine = np.s_[:, 50 * world.rank : 50 * (world.rank + 1)]

with h5py.File(name, action[0], driver="mpio", comm=world) as file:
    if action == "write":
        collective = file.create_dataset("collective", grid.shape, grid.dtype, chunks=(64, 32))
        with collective.collective:
            collective[mine] = grid[mine]
        file.attrs["ranks"] = world.size
        file.atomic = True
        file.create_dataset("independent", grid.shape, grid.dtype)[mine] = grid[mine]
        world.Barrier()
    assert file.attrs["ranks"] == world.size
    assert np.array_equal(file["collective"], grid)
    assert np.array_equal(file["independent"], grid)
