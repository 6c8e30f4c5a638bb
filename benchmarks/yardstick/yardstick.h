/* Times one MPI-IO access pattern through the standard API alone, then checks every byte.
 *
 * A pattern says which words of the file a rank owns and where they lie in its memory; a drill says which calls move
 * them. Word i of the file holds word(i), stamps aside, so that one POSIX pass checks any pattern.
 */
#ifndef YARDSTICK_H
#define YARDSTICK_H

#define _GNU_SOURCE
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORD MPI_UINT64_T
/* Every byte of memory that the pattern does not select, such as a ghost cell. A read must leave it alone. */
#define FILLER 0x01

/* main.c */
typedef struct {
    const char *path;
    int64_t words; /* the size asked for; a pattern rounds it to fit */
    int64_t run;   /* in words */
    int files, calls, trips;
    double compute, late;
    MPI_Info hints;
} Options;
extern Options options;
extern int rank, ranks;

/* A selection from a 3-D array of words, slowest dimension first. */
typedef struct {
    int64_t size[3], start[3], count[3], stride[3];
} Slab;

/* This rank's share of the file. */
typedef struct {
    uint64_t *data;
    int64_t words;         /* of memory */
    int calls;             /* each call moves the next words / calls of memory, */
    int count;             /* as `count` of `memory_type` */
    MPI_Datatype memory_type, filetype;
    MPI_Offset displacement;
    int64_t file_words;
    int64_t island, pitch; /* in a sparse file, only the first `island` of every `pitch` words are written */
    int stamp;             /* added to each word that is_stamped */
    bool (*is_kept)(int64_t at); /* words that no rank writes, and that an update must leave */
    Slab slab;                   /* all zero unless a slab describes the share */
    MPI_Offset header_bytes;     /* what a client library stores before the words, */
    bool is_big_endian;          /* and how it stores them */
} Share;

static inline uint64_t word(int64_t i) { return (uint64_t)(i + 1) * 0x9E3779B97F4A7C15u; }

/* One word in 4096, evenly spread, tells the files of a series apart: so few take no time to change. */
static inline bool is_stamped(uint64_t value) { return value >> 52 == 0; }

/* file_patterns.c: contiguous memory */
Share new_share(int64_t words, int64_t file_words);
Share contiguous(void), strided(void), block3d(void), irregular(void), deep(void), ragged(void), sparse(void);
Share columns(void), holes(void);

/* slab_patterns.c */
Share boxes(void), dealt_rows(void);
void require_slab(const Share *);

/* memory_patterns.c: noncontiguous on both sides, as in applications */
Share ghost_cells(void), structs(void), flash(void), btio(void);

/* drills.c */
void collective(const Share *), independent(const Share *), small_iwrites(const Share *), open_close(const Share *);
void overlap_collective(const Share *), overlap_independent(const Share *);
void checkpoints(const Share *), checkpoints_closed_late(const Share *), checkpoints_alone(const Share *);
void update(const Share *), stream(const Share *), turns(const Share *), turns_all(const Share *);

/* clients/: each is linked in with -DWITH_PNETCDF or -DWITH_HDF5 */
void pnetcdf_collective(const Share *), pnetcdf_independent(const Share *), hdf5_collective(const Share *);

/* overheads.c: what the library costs a program that does no I/O at the time */
void ping_pong(const Share *), ping_pong_after_request(const Share *), idle(const Share *);

/* files.c */
extern char driver[MPI_MAX_INFO_VAL + 1];
void note_driver(MPI_File), note_driver_in(MPI_Info used);
MPI_File open_view(const char *path, int mode, const Share *);
MPI_File create(const char *path, const Share *);
void remove_file(const char *path);
void prepare_file(const char *path, const Share *);
void check_read(uint64_t *back, const Share *);
void check_and_remove(const char *path, const Share *);

/* measure.c */
_Noreturn void die(const char *why);
void ok(int code);
void *filled_words(int64_t words);
double start_together(void), slowest_since(double start), largest(double value);
double peak_mib(void), cpu_seconds(void);
void compute(void);
void report(const char *figure, double value);

#endif
