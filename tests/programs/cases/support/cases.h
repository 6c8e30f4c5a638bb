/* Cases that hold a library to the I/O chapter of MPI 4.1. Those marked "Expectation" go beyond its letter.
 *
 * A file is a topic. Every rank runs each of its cases, in an empty folder.
 */
#pragma once

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "calls.h"
#include "data.h"
#include "expect.h"
#include "files.h"
#include "nodes.h"

#define WORLD MPI_COMM_WORLD
#define NEW_FILE (MPI_MODE_CREATE | MPI_MODE_RDWR)
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define MIB (1 << 20)
#define GIB (1LL << 30)

enum { MAX_RANKS = 16, UNTOUCHED = -1 };

extern int rank, ranks;
/* The running case's folder, and the file in it that the helpers work on. */
extern char folder[PATH_MAX / 2], path[PATH_MAX];

/* The number in an environment variable. */
long setting(const char *name, long fallback);

void add_case(const char *source, const char *name, void (*run)(void));

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_case(__FILE__, #name, name); } \
    static void name(void)
