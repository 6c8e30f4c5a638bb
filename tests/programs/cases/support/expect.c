#include "cases.h"

#include <stdarg.h>

static char activity[200], complaint[1000];

void doing(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(activity, sizeof activity, format, args);
    va_end(args);
}

void expect(int holds, const char *format, ...) {
    if (holds || has_complaint()) return;
    va_list args;
    va_start(args, format);
    int used = snprintf(complaint, sizeof complaint, "%s%s", activity, activity[0] ? ": " : "");
    vsnprintf(complaint + used, sizeof complaint - used, format, args);
    va_end(args);
}

int has_complaint(void) { return complaint[0] != 0; }

int take_complaint(const char *case_name) {
    int had = has_complaint();
    if (had) fprintf(stderr, "FAIL %s, rank %d: %s\n", case_name, rank, complaint);
    complaint[0] = activity[0] = 0;
    return had;
}

int class_of(int code) {
    int error_class = code;
    MPI_Error_class(code, &error_class);
    return error_class;
}

static const char *text_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return text;
}

void expect_success(int code, const char *call) {
    if (code != MPI_SUCCESS) expect(0, "%s gave \"%s\"", call, text_of(code));
}

void expect_error(int code, const char *call, int error_class, const char *cause) {
    enum { PATH_END = 16 };
    const char *text = text_of(code), *end = path + (strlen(path) > PATH_END ? strlen(path) - PATH_END : 0);
    expect(class_of(code) == error_class, "%s gave class %d, not %d: \"%s\"", call, class_of(code), error_class, text);
    expect(strstr(text, end) != NULL, "%s gave \"%s\", which lacks the path", call, text);
    expect(strcasestr(text, cause) != NULL, "%s gave \"%s\", which lacks \"%s\"", call, text, cause);
}

void expect_same(long long got, long long want, const char *what) {
    expect(got == want, "%s is %lld, not %lld", what, got, want);
}

void expect_ints(const char *what, const int *got, const int *want, int count) {
    for (int i = 0; i < count; i++) expect(got[i] == want[i], "%s int %d is %d, not %d", what, i, got[i], want[i]);
}

int on_any_rank(int flag) {
    MPI_Allreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_LOR, WORLD);
    return flag;
}
