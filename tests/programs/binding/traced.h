/* The calls of writer.c, for a profiler's macro TRACE. */
TRACE(Init, (int *argc, char ***argv), argc, argv)
TRACE(File_open, (MPI_Comm c, const char *name, int mode, MPI_Info i, MPI_File *f), c, name, mode, i, f)
TRACE(File_iwrite_at, (MPI_File f, MPI_Offset at, const void *b, int n, MPI_Datatype t, MPI_Request *r),
      f, at, b, n, t, r)
TRACE(Wait, (MPI_Request *r, MPI_Status *s), r, s)
TRACE(File_write_all, (MPI_File f, const void *b, int n, MPI_Datatype t, MPI_Status *s), f, b, n, t, s)
TRACE(File_close, (MPI_File *f), f)
