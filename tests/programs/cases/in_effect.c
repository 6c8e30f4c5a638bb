/* What adio has made of the store. EXPECTED_HINTS holds words of the form KEY=VALUE. */
#include "support/cases.h"

CASE(every_rank_reports_the_expected_hints) {
    enum { BLOCK = 25000 };
    char *words = strdup(getenv("EXPECTED_HINTS") ?: "");
    expect(strchr(words, '=') != NULL, "EXPECTED_HINTS names no hint");
    MPI_File file = open_ints(NEW_FILE);
    OK(MPI_File_write_at_all(file, rank * BLOCK, series(BLOCK, rank * BLOCK, 1), BLOCK, MPI_INT, MPI_STATUS_IGNORE));
    for (char *key = strtok(words, "="); key; key = strtok(NULL, "=")) expect_hint(file, key, strtok(NULL, " "));
    close_file(&file);
    expect_reopened(WORLD, series(ranks * BLOCK, 0, 1), ranks * BLOCK);
    free(words);
}
