/* Error handlers, error texts, handles and null pointers. With the argument "fatal" it dies of a fatal handler. */
#include "check.h"

#define MISSING(name, file) MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDONLY, MPI_INFO_NULL, file)

static int rank;

static void expect_handler(MPI_File file, MPI_Errhandler want) {
    MPI_Errhandler got;
    OK(MPI_File_get_errhandler(file, &got));
    CHECK(got == want);
    OK(MPI_Errhandler_free(&got));
}

static void ignore(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code; }

/* A handler outlives the program's references, and each handle that it is given may be freed. */
static void references(void) {
    MPI_Errhandler handler, copy, for_communicators;
    MPI_File file = open_new(MPI_COMM_WORLD, "data");
    for (int i = 0; i < 100; i++) expect_handler(file, MPI_ERRORS_RETURN);
    OK(MPI_File_create_errhandler(hear, &handler));
    OK(MPI_File_set_errhandler(file, copy = handler));
    OK(MPI_Errhandler_free(&handler));
    for (int i = 0; i < 100; i++) expect_handler(file, copy);

    OK(MPI_Comm_create_errhandler(ignore, &for_communicators));
    FAILS(MPI_File_set_errhandler(file, for_communicators), MPI_ERR_ARG);
    FAILS(MPI_File_set_errhandler(file, MPI_ERRHANDLER_NULL), MPI_ERR_ARG);
    CHECK(heard.calls == 2 && heard.file == file);
    OK(MPI_Errhandler_free(&for_communicators));

    OK(MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL));
    expect_handler(file, MPI_ERRORS_ARE_FATAL);
    expect_handler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    OK(MPI_File_close(&file));
}

static void reenter(MPI_File *file, int *code, ...) {
    hear(file, code);
    OK(MPI_File_set_errhandler(*file, MPI_ERRORS_RETURN));
    OK(MPI_File_close(file));
}

static void a_handler_may_use_its_file(void) {
    MPI_Errhandler handler;
    MPI_File file = open_new(MPI_COMM_WORLD, "data");
    OK(MPI_File_create_errhandler(reenter, &handler));
    OK(MPI_File_set_errhandler(file, handler));
    OK(MPI_Errhandler_free(&handler));
    FAILS(MPI_File_seek(file, 0, 12345), MPI_ERR_ARG);
    CHECK(text_has(heard.code, "data: ") && text_has(heard.code, "12345"));
    FAILS(MPI_File_sync(file), MPI_ERR_FILE);
}

/* The host's tables of codes are small; a long name gives way to the cause. */
static void texts(void) {
    char name[400];
    MPI_File file;
    for (int i = 0; i < 3000; i++) {
        snprintf(name, sizeof name, "100%%s missing %d", i);
        int code = MPI_File_delete(name, MPI_INFO_NULL);
        CHECK(class_of(code) == MPI_ERR_NO_SUCH_FILE && text_has(code, name));
    }
    snprintf(name, sizeof name, "%0150d/%0150d/end", 0, 0);
    int code = MISSING(name, &file);
    CHECK(file == MPI_FILE_NULL && text_has(code, "0/end: ") && text_has(code, "No such file or directory"));
}

static void handles(void) {
    MPI_Offset size;
    MPI_File file = open_new(MPI_COMM_WORLD, "data"), stale = file, null = MPI_FILE_NULL;
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file && MPI_File_c2f(file) != 0);
    CHECK(MPI_File_c2f(MPI_FILE_NULL) == 0 && MPI_File_f2c(0) == MPI_FILE_NULL);
#if MPI_VERSION >= 5
    CHECK(MPI_File_fromint(MPI_File_toint(file)) == file);
#endif
    OK(MPI_File_close(&file));
    file = open_new(MPI_COMM_WORLD, "data");

    listen_to(MPI_FILE_NULL);
    heard.calls = 0;
    FAILS(MPI_File_get_size(stale, &size), MPI_ERR_FILE);
    FAILS(MPI_File_get_size((MPI_File)&size, &size), MPI_ERR_FILE);
    FAILS(MPI_File_get_size(MPI_File_f2c(-5), &size), MPI_ERR_FILE);
    FAILS(MPI_File_close(&stale), MPI_ERR_FILE);
    FAILS(MPI_File_close(&null), MPI_ERR_FILE);
    CHECK(heard.calls == 5 && heard.file == MPI_FILE_NULL);
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
    OK(MPI_File_close(&file));
}

/* A null pointer on one rank of a collective call leaves no other rank waiting. */
static void null_pointers(void) {
    MPI_File file;
    MPI_Request request;
    CHECK(MISSING(rank ? NULL : "data", &file) != MPI_SUCCESS);
    CHECK(MISSING("data", rank ? &file : NULL) != MPI_SUCCESS);
    file = open_new(MPI_COMM_WORLD, "data");
    CHECK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? NULL : "native", MPI_INFO_NULL) != MPI_SUCCESS);
    int code = MPI_File_iwrite_at_all(file, 0, &rank, 1, MPI_INT, rank ? NULL : &request);
    if (rank) FAILS(code, MPI_ERR_ARG);
    else MPI_Wait(&request, MPI_STATUS_IGNORE);
    FAILS(MPI_File_get_size(file, NULL), MPI_ERR_ARG);
    FAILS(MPI_File_get_view(file, NULL, NULL, NULL, NULL), MPI_ERR_ARG);
    FAILS(MPI_File_get_errhandler(file, NULL), MPI_ERR_ARG);
    FAILS(MPI_File_create_errhandler(NULL, &(MPI_Errhandler){0}), MPI_ERR_ARG);
    FAILS(MPI_File_delete(NULL, MPI_INFO_NULL), MPI_ERR_ARG);
    FAILS(MPI_File_close(NULL), MPI_ERR_ARG);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1 && !strcmp(argv[1], "fatal")) {
        OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL));
        MISSING("no such data", &(MPI_File){0});
        return MPI_Finalize();
    }
    references();
    a_handler_may_use_its_file();
    texts();
    handles();
    null_pointers();
    return MPI_Finalize();
}
