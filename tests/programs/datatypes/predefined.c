/* Every named datatype, through a file: in external32 against the standard's bytes, and natively against MPI_Pack. */
#include <complex.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

enum { COUNT = 2, ROOM = 64 * COUNT, SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

static int failures;

static void expect(bool holds, const char *name, const char *view, const char *what) {
    if (!holds) fprintf(stderr, "%s in %s: wrong %s\n", name, view, what);
    failures += !holds;
}

static int pack(const void *memory, MPI_Datatype type, char *packed) {
    int len = 0;
    MPI_Pack(memory, COUNT, type, packed, ROOM, &len, MPI_COMM_SELF);
    return len;
}

/* Writes the elements in `memory`, expects `bytes` in the file, and reads them back. */
static void through_file(const char *name, MPI_Datatype type, const char *view, const void *memory, const char *bytes,
                         int len) {
    _Alignas(16) char stored[ROOM], back[ROOM] = {0}, sent[ROOM], received[ROOM];
    MPI_File file;
    MPI_Offset size;
    MPI_File_open(MPI_COMM_SELF, "data", SCRATCH, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, view, MPI_INFO_NULL);
    MPI_File_write_at(file, 0, memory, COUNT, type, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, back, COUNT, type, MPI_STATUS_IGNORE);
    MPI_File_get_size(file, &size);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, 0, stored, len, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect(size == len && !memcmp(stored, bytes, len), name, view, "bytes in the file");
    pack(back, type, received);
    expect(!memcmp(sent, received, pack(memory, type, sent)), name, view, "values read back");
}

/* Open MPI names some optional types that it was built without, and gives them no size. */
static bool is_missing(const char *name, MPI_Datatype type, const void *memory) {
    int size;
    MPI_Type_size(type, &size);
    if (size > 0) return false;
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, "data", SCRATCH, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    expect(MPI_File_write(file, memory, 1, type, MPI_STATUS_IGNORE) != MPI_SUCCESS, name, "native", "success");
    MPI_File_close(&file);
    return true;
}

static void check(const char *name, MPI_Datatype type, const void *memory, const char *external, int len) {
    char bytes[ROOM];
    if (is_missing(name, type, memory)) return;
    for (int i = 0; i < COUNT; i++) memcpy(bytes + i * len, external, len);
    through_file(name, type, "external32", memory, bytes, COUNT * len);
    through_file(name, type, "native", memory, bytes, pack(memory, type, bytes));
}

/* Static, so that all padding is zero. */
#define CHECK(type, c_type, external, ...)                         \
    do {                                                           \
        static const c_type memory[] = {__VA_ARGS__, __VA_ARGS__}; \
        check(#type, type, memory, external, sizeof external - 1); \
    } while (0)
#define PAIR(value, index) struct { value first; index second; }

/* -2, 258, 1.5 and -2.25 in big-endian words of so many bytes. */
#define MINUS_2 "\xff\xfe"
#define MINUS_4 "\xff\xff" MINUS_2
#define MINUS_8 "\xff\xff\xff\xff" MINUS_4
#define PLUS_2 "\1\2"
#define PLUS_4 "\0\0" PLUS_2
#define PLUS_8 "\0\0\0\0" PLUS_4
#define REAL_4 "\x3f\xc0\0\0"
#define REAL_8 "\x3f\xf8\0\0\0\0\0\0"
#define REAL_16 "\x3f\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define IMAGINARY_4 "\xc0\x10\0\0"
#define IMAGINARY_8 "\xc0\x02\0\0\0\0\0\0"
#define IMAGINARY_16 "\xc0\0\x20\0\0\0\0\0\0\0\0\0\0\0\0\0"

static void c_integers(void) {
    CHECK(MPI_BYTE, char, "a", 'a');
    CHECK(MPI_PACKED, char, "a", 'a');
    CHECK(MPI_CHAR, char, "\xe9", '\xe9');
    CHECK(MPI_SIGNED_CHAR, signed char, "\xfe", -2);
    CHECK(MPI_UNSIGNED_CHAR, unsigned char, "\xfe", 254);
    CHECK(MPI_WCHAR, wchar_t, "\xfb\x01", 0xfb01);
    CHECK(MPI_SHORT, short, MINUS_2, -2);
    CHECK(MPI_UNSIGNED_SHORT, unsigned short, PLUS_2, 258);
    CHECK(MPI_INT, int, MINUS_4, -2);
    CHECK(MPI_UNSIGNED, unsigned, PLUS_4, 258);
    CHECK(MPI_LONG, long, MINUS_4, -2);
    CHECK(MPI_UNSIGNED_LONG, unsigned long, MINUS_4, 0xfffffffe);
    CHECK(MPI_LONG_LONG, long long, MINUS_8, -2);
    CHECK(MPI_UNSIGNED_LONG_LONG, unsigned long long, PLUS_8, 258);
    CHECK(MPI_INT8_T, int8_t, "\xfe", -2);
    CHECK(MPI_INT16_T, int16_t, MINUS_2, -2);
    CHECK(MPI_INT32_T, int32_t, MINUS_4, -2);
    CHECK(MPI_INT64_T, int64_t, MINUS_8, -2);
    CHECK(MPI_UINT8_T, uint8_t, "\xfe", 254);
    CHECK(MPI_UINT16_T, uint16_t, PLUS_2, 258);
    CHECK(MPI_UINT32_T, uint32_t, PLUS_4, 258);
    CHECK(MPI_UINT64_T, uint64_t, PLUS_8, 258);
    CHECK(MPI_AINT, MPI_Aint, MINUS_8, -2);
    CHECK(MPI_OFFSET, MPI_Offset, MINUS_8, -2);
    CHECK(MPI_COUNT, MPI_Count, MINUS_8, -2);
    CHECK(MPI_C_BOOL, bool, "\1", true);
    CHECK(MPI_CXX_BOOL, bool, "\1", true);
}

static void c_reals(void) {
    CHECK(MPI_FLOAT, float, REAL_4, 1.5);
    CHECK(MPI_DOUBLE, double, REAL_8, 1.5);
    CHECK(MPI_LONG_DOUBLE, long double, REAL_16, 1.5);
    CHECK(MPI_LONG_DOUBLE, long double, "\x3f\xff\0\0\0\0\0\0\0\x02\0\0\0\0\0\0", 1 + 0x1p-63L);
    CHECK(MPI_C_FLOAT_COMPLEX, float complex, REAL_4 IMAGINARY_4, 1.5 - 2.25 * I);
    CHECK(MPI_C_DOUBLE_COMPLEX, double complex, REAL_8 IMAGINARY_8, 1.5 - 2.25 * I);
    CHECK(MPI_C_LONG_DOUBLE_COMPLEX, long double complex, REAL_16 IMAGINARY_16, 1.5 - 2.25 * I);
    CHECK(MPI_CXX_FLOAT_COMPLEX, float complex, REAL_4 IMAGINARY_4, 1.5 - 2.25 * I);
    CHECK(MPI_CXX_DOUBLE_COMPLEX, double complex, REAL_8 IMAGINARY_8, 1.5 - 2.25 * I);
    CHECK(MPI_CXX_LONG_DOUBLE_COMPLEX, long double complex, REAL_16 IMAGINARY_16, 1.5 - 2.25 * I);
}

static void fortran_types(void) {
    CHECK(MPI_CHARACTER, char, "a", 'a');
    CHECK(MPI_LOGICAL, int, "\0\0\0\1", 1);
    CHECK(MPI_INTEGER, int, MINUS_4, -2);
    CHECK(MPI_INTEGER1, int8_t, "\xfe", -2);
    CHECK(MPI_INTEGER2, int16_t, MINUS_2, -2);
    CHECK(MPI_INTEGER4, int32_t, MINUS_4, -2);
    CHECK(MPI_INTEGER8, int64_t, MINUS_8, -2);
    CHECK(MPI_REAL, float, REAL_4, 1.5);
    CHECK(MPI_REAL4, float, REAL_4, 1.5);
    CHECK(MPI_REAL8, double, REAL_8, 1.5);
    CHECK(MPI_REAL16, _Float128, REAL_16, 1.5);
    CHECK(MPI_DOUBLE_PRECISION, double, REAL_8, 1.5);
    CHECK(MPI_COMPLEX, float, REAL_4 IMAGINARY_4, 1.5, -2.25);
    CHECK(MPI_COMPLEX8, float, REAL_4 IMAGINARY_4, 1.5, -2.25);
    CHECK(MPI_COMPLEX16, double, REAL_8 IMAGINARY_8, 1.5, -2.25);
    CHECK(MPI_COMPLEX32, _Float128, REAL_16 IMAGINARY_16, 1.5, -2.25);
    CHECK(MPI_DOUBLE_COMPLEX, double, REAL_8 IMAGINARY_8, 1.5, -2.25);
}

static void pairs(void) {
    CHECK(MPI_SHORT_INT, PAIR(short, int), MINUS_2 PLUS_4, {-2, 258});
    CHECK(MPI_2INT, PAIR(int, int), MINUS_4 PLUS_4, {-2, 258});
    CHECK(MPI_LONG_INT, PAIR(long, int), MINUS_4 PLUS_4, {-2, 258});
    CHECK(MPI_FLOAT_INT, PAIR(float, int), REAL_4 PLUS_4, {1.5, 258});
    CHECK(MPI_DOUBLE_INT, PAIR(double, int), REAL_8 PLUS_4, {1.5, 258});
    CHECK(MPI_LONG_DOUBLE_INT, PAIR(long double, int), REAL_16 PLUS_4, {1.5, 258});
    CHECK(MPI_2INTEGER, PAIR(int, int), MINUS_4 PLUS_4, {-2, 258});
    CHECK(MPI_2REAL, PAIR(float, float), REAL_4 IMAGINARY_4, {1.5, -2.25});
    CHECK(MPI_2DOUBLE_PRECISION, PAIR(double, double), REAL_8 IMAGINARY_8, {1.5, -2.25});
}

static void made_on_demand(void) {
    MPI_Datatype type;
#ifdef OPEN_MPI
    MPI_Type_create_f90_real(18, MPI_UNDEFINED, &type);
    CHECK(type, long double, REAL_16, 1.5);
#else
    /* The bound markers of MPI-1. */
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 4, 8}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    MPI_Type_commit(&type);
    CHECK(type, int, MINUS_4, 0, -2);
    MPI_Type_free(&type);
#endif
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    c_integers();
    c_reals();
    fortran_types();
    pairs();
    made_on_demand();
    MPI_Finalize();
    return failures > 0;
}
