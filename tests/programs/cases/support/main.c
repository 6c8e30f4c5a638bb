/* Runs the cases of some topics, or one of them, each in a new folder under DIR.
 *
 *   mpiexec -n 2 cases DIR TOPIC[,TOPIC...] [CASE]
 */
#include "cases.h"

int rank, ranks;
char folder[PATH_MAX / 2], path[PATH_MAX];

static struct test_case {
    const char *source, *name;
    void (*run)(void);
} cases[256];
static int case_count;

void add_case(const char *source, const char *name, void (*run)(void)) {
    if (case_count == LENGTH(cases)) abort();
    cases[case_count++] = (struct test_case){basename(source), name, run};
}

long setting(const char *name, long fallback) { return getenv(name) ? atol(getenv(name)) : fallback; }

static int is_about(const struct test_case *test, const char *topic) {
    return !strncmp(test->source, topic, strlen(topic)) && !strcmp(test->source + strlen(topic), ".c");
}

static int passes(const struct test_case *test, const char *parent) {
    snprintf(folder, sizeof folder, "%s/%s", parent, test->name);
    use_name("data");
    if (rank == 0) {
        /* The name goes out first, so that a hang or a crash shows where it was. */
        printf("%s ... ", test->name);
        fflush(stdout);
        expect(mkdir(folder, 0755) == 0, "cannot make %s", folder);
    }
    MPI_Barrier(WORLD);
    test->run();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    int failed = on_any_rank(take_complaint(test->name));
    if (rank == 0) puts(failed ? "FAILED" : "ok");
    return !failed;
}

int main(int argc, char **argv) {
    char *parent = argc == 3 || argc == 4 ? realpath(argv[1], NULL) : NULL;
    if (!parent) {
        fputs("usage: cases DIR TOPIC[,TOPIC...] [CASE]\n", stderr);
        return 2;
    }
    char *topics = strdup(argv[2]), *only = argv[3];
    int provided, wanted = strcmp(topics, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, run = 0, passed = 0;
    MPI_Init_thread(NULL, NULL, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    expect(ranks <= MAX_RANKS, "needs at most %d ranks", MAX_RANKS);
    expect(provided >= wanted, "needs MPI_THREAD_MULTIPLE");
    for (const char *topic; (topic = strsep(&topics, ","));) {
        int known = 0;
        for (const struct test_case *test = cases; test < cases + case_count; test++) {
            if (!is_about(test, topic)) continue;
            known = 1;
            if (only && strcmp(only, test->name)) continue;
            run++;
            passed += passes(test, parent);
        }
        expect(known, "there is no topic %s", topic);
    }
    expect(run > 0, "there is no such case");
    OK(MPI_Finalize());
    return take_complaint(argv[2]) || passed < run;
}
