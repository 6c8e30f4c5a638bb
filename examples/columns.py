"""Each rank writes its own column of a matrix with four rows."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
values = array("d", [world.rank + 10 * row for row in range(4)])
column = MPI.DOUBLE.Create_subarray([4, world.size], [4, 1], [0, world.rank]).Commit()

file = MPI.File.Open(world, "matrix.bin", MPI.MODE_CREATE | MPI.MODE_WRONLY)
file.Set_view(0, MPI.DOUBLE, column)
file.Write_all(values)
file.Close()
column.Free()
