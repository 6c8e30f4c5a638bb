/* Checks. One that fails keeps its complaint and carries on, so that collective calls stay matched. */
#pragma once

#define OK(call) expect_success((call), #call)
#define SAME(got, want) expect_same((got), (want), #got)
/* The call fails with this class, and a text that holds the end of `path` and `cause`. */
#define FAILS(call, error_class, cause) expect_error((call), #call, (error_class), (cause))

__attribute__((format(printf, 2, 3))) void expect(int holds, const char *format, ...);
void expect_success(int code, const char *call);
void expect_error(int code, const char *call, int error_class, const char *cause);
void expect_same(long long got, long long want, const char *what);
void expect_ints(const char *what, const int *got, const int *want, int count);

/* Says what the case is doing, for the complaint. */
__attribute__((format(printf, 1, 2))) void doing(const char *format, ...);
int has_complaint(void);
/* Prints and forgets this rank's first complaint. Returns whether there was one. */
int take_complaint(const char *case_name);

int class_of(int code);
int on_any_rank(int flag);
