/* What the tests of the C binding share. A failed check ends the job. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == MPI_SUCCESS)
#define FAILS(call, class) CHECK(class_of(call) == (class))

/* Writes from here on fail, with MPI_ERR_IO, after forbid_far_writes(). */
#define FAR (1LL << 40)

static const char *context = "";

static inline void check(int holds, const char *condition, int line) {
    if (holds) return;
    fprintf(stderr, "line %d%s%s: not true: %s\n", line, *context ? ", " : "", context, condition);
    exit(1);
}

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline int text_has(int code, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return strstr(text, part) != NULL;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline MPI_File open_new(MPI_Comm comm, const char *name) {
    MPI_File file;
    OK(MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    return file;
}

static inline void forbid_far_writes(void) {
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){FAR, FAR}) == 0);
}

/* What the handler of listen_to() has heard. */
static _Thread_local struct {
    int calls, code;
    MPI_File file;
} heard;

static inline void hear(MPI_File *file, int *code, ...) {
    heard.calls++;
    heard.code = *code;
    heard.file = *file;
}

static inline void listen_to(MPI_File file) {
    MPI_Errhandler handler;
    OK(MPI_File_create_errhandler(hear, &handler));
    OK(MPI_File_set_errhandler(file, handler));
    OK(MPI_Errhandler_free(&handler));
}

#endif
