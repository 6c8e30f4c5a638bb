/* The host's named datatypes, with the form that the standard gives each in external32. See predefined.rs. */
#include <float.h>
#include <mpi.h>

enum encoding { SIGNED, UNSIGNED, LOGICAL, IEEE, X87, UNKNOWN };

#if LDBL_MANT_DIG == 64
#define LONG_DOUBLE X87
#elif LDBL_MANT_DIG == 113
#define LONG_DOUBLE IEEE
#else
#define LONG_DOUBLE UNKNOWN
#endif

struct basic {
    MPI_Datatype datatype;
    unsigned char encoding, parts, file_width;
};

struct pair {
    MPI_Datatype datatype, value, index;
};

/* An optional type that the host lacks is either undefined or MPI_DATATYPE_NULL. */
static const struct basic basics[] = {
    {MPI_BYTE, UNSIGNED, 1, 1}, {MPI_PACKED, UNSIGNED, 1, 1}, {MPI_CHAR, UNSIGNED, 1, 1},
    {MPI_UNSIGNED_CHAR, UNSIGNED, 1, 1}, {MPI_SIGNED_CHAR, SIGNED, 1, 1}, {MPI_WCHAR, UNSIGNED, 1, 2},
    {MPI_SHORT, SIGNED, 1, 2}, {MPI_UNSIGNED_SHORT, UNSIGNED, 1, 2}, {MPI_INT, SIGNED, 1, 4},
    {MPI_UNSIGNED, UNSIGNED, 1, 4}, {MPI_LONG, SIGNED, 1, 4}, {MPI_UNSIGNED_LONG, UNSIGNED, 1, 4},
    {MPI_LONG_LONG, SIGNED, 1, 8}, {MPI_UNSIGNED_LONG_LONG, UNSIGNED, 1, 8}, {MPI_FLOAT, IEEE, 1, 4},
    {MPI_DOUBLE, IEEE, 1, 8}, {MPI_LONG_DOUBLE, LONG_DOUBLE, 1, 16}, {MPI_C_BOOL, LOGICAL, 1, 1},
    {MPI_CXX_BOOL, LOGICAL, 1, 1}, {MPI_INT8_T, SIGNED, 1, 1}, {MPI_UINT8_T, UNSIGNED, 1, 1},
    {MPI_INT16_T, SIGNED, 1, 2}, {MPI_UINT16_T, UNSIGNED, 1, 2}, {MPI_INT32_T, SIGNED, 1, 4},
    {MPI_UINT32_T, UNSIGNED, 1, 4}, {MPI_INT64_T, SIGNED, 1, 8}, {MPI_UINT64_T, UNSIGNED, 1, 8},
    {MPI_AINT, SIGNED, 1, 8}, {MPI_OFFSET, SIGNED, 1, 8}, {MPI_COUNT, SIGNED, 1, 8}, {MPI_C_FLOAT_COMPLEX, IEEE, 2, 4},
    {MPI_C_DOUBLE_COMPLEX, IEEE, 2, 8}, {MPI_C_LONG_DOUBLE_COMPLEX, LONG_DOUBLE, 2, 16},
    {MPI_CXX_FLOAT_COMPLEX, IEEE, 2, 4}, {MPI_CXX_DOUBLE_COMPLEX, IEEE, 2, 8},
    {MPI_CXX_LONG_DOUBLE_COMPLEX, LONG_DOUBLE, 2, 16}, {MPI_CHARACTER, UNSIGNED, 1, 1}, {MPI_LOGICAL, LOGICAL, 1, 4},
    {MPI_INTEGER, SIGNED, 1, 4}, {MPI_REAL, IEEE, 1, 4}, {MPI_DOUBLE_PRECISION, IEEE, 1, 8}, {MPI_COMPLEX, IEEE, 2, 4},
    {MPI_DOUBLE_COMPLEX, IEEE, 2, 8},
#ifdef MPI_INTEGER1
    {MPI_INTEGER1, SIGNED, 1, 1},
#endif
#ifdef MPI_INTEGER2
    {MPI_INTEGER2, SIGNED, 1, 2},
#endif
#ifdef MPI_INTEGER4
    {MPI_INTEGER4, SIGNED, 1, 4},
#endif
#ifdef MPI_INTEGER8
    {MPI_INTEGER8, SIGNED, 1, 8},
#endif
#ifdef MPI_INTEGER16
    {MPI_INTEGER16, SIGNED, 1, 16},
#endif
#ifdef MPI_LOGICAL1
    {MPI_LOGICAL1, LOGICAL, 1, 1},
#endif
#ifdef MPI_LOGICAL2
    {MPI_LOGICAL2, LOGICAL, 1, 2},
#endif
#ifdef MPI_LOGICAL4
    {MPI_LOGICAL4, LOGICAL, 1, 4},
#endif
#ifdef MPI_LOGICAL8
    {MPI_LOGICAL8, LOGICAL, 1, 8},
#endif
#ifdef MPI_LOGICAL16
    {MPI_LOGICAL16, LOGICAL, 1, 16},
#endif
#ifdef MPI_REAL2
    {MPI_REAL2, IEEE, 1, 2},
#endif
#ifdef MPI_REAL4
    {MPI_REAL4, IEEE, 1, 4},
#endif
#ifdef MPI_REAL8
    {MPI_REAL8, IEEE, 1, 8},
#endif
#ifdef MPI_REAL16
    {MPI_REAL16, IEEE, 1, 16},
#endif
#ifdef MPI_COMPLEX4
    {MPI_COMPLEX4, IEEE, 2, 2},
#endif
#ifdef MPI_COMPLEX8
    {MPI_COMPLEX8, IEEE, 2, 4},
#endif
#ifdef MPI_COMPLEX16
    {MPI_COMPLEX16, IEEE, 2, 8},
#endif
#ifdef MPI_COMPLEX32
    {MPI_COMPLEX32, IEEE, 2, 16},
#endif
#ifdef MPIX_C_FLOAT16
    {MPIX_C_FLOAT16, IEEE, 1, 2},
#endif
};

static const struct pair pairs[] = {
    {MPI_FLOAT_INT, MPI_FLOAT, MPI_INT},
    {MPI_DOUBLE_INT, MPI_DOUBLE, MPI_INT},
    {MPI_LONG_INT, MPI_LONG, MPI_INT},
    {MPI_SHORT_INT, MPI_SHORT, MPI_INT},
    {MPI_LONG_DOUBLE_INT, MPI_LONG_DOUBLE, MPI_INT},
    {MPI_2INT, MPI_INT, MPI_INT},
    {MPI_2INTEGER, MPI_INTEGER, MPI_INTEGER},
    {MPI_2REAL, MPI_REAL, MPI_REAL},
    {MPI_2DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION},
#ifdef MPI_2COMPLEX
    {MPI_2COMPLEX, MPI_COMPLEX, MPI_COMPLEX},
    {MPI_2DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX},
#endif
};

const struct basic *const adio_basics = basics;
const unsigned adio_basic_count = sizeof basics / sizeof *basics;
const struct pair *const adio_pairs = pairs;
const unsigned adio_pair_count = sizeof pairs / sizeof *pairs;
const unsigned char adio_long_double = LONG_DOUBLE;
