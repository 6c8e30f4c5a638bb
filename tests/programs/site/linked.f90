! Names no symbol of adio's, so a linker drops the library unless it is told otherwise.
program linked
  use mpi
  implicit none
  integer :: file, error, status(MPI_STATUS_SIZE)

  call MPI_Init(error)
  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL, error)
  call MPI_File_open(MPI_COMM_WORLD, 'out', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
  call MPI_File_write_ordered(file, [7], 1, MPI_INTEGER, status, error)
  call MPI_File_close(file, error)
  call MPI_Finalize(error)
end program linked
