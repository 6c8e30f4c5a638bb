/* A program of MPI sessions, which never calls MPI_Init. */
#include "check.h"

int main(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_File file;
    MPI_Request request;
    int rank;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "adio", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    OK(MPI_Comm_rank(comm, &rank));
    FAILS(MPI_File_open(comm, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    file = open_new(comm, "data");
    OK(MPI_File_iwrite_at_all(file, rank, &"ab"[rank], 1, MPI_CHAR, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    return MPI_Comm_free(&comm) || MPI_Group_free(&group) || MPI_Session_finalize(&session);
}
