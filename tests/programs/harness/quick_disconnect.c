/* Over TCP, MPICH 4.0's MPI_Finalize may wait for ever to disconnect from a peer that has stopped polling, with or
 * without adio.
 */
#include <stddef.h>

void *ucp_disconnect_nb(void *endpoint) {
    (void)endpoint;
    return NULL;
}
