/* Opening files, and checking them through POSIX. */
#include "yardstick.h"

#include <endian.h>
#include <fcntl.h>

enum { CHUNK = 1 << 17 };

char driver[MPI_MAX_INFO_VAL + 1];
static uint64_t chunk[CHUNK];

/* Frees `used`. */
void note_driver_in(MPI_Info used) {
    int found;
    MPI_Info_get(used, "adio_driver", MPI_MAX_INFO_VAL, driver, &found);
    if (!found) strcpy(driver, "host");
    MPI_Info_free(&used);
}

void note_driver(MPI_File file) {
    MPI_Info used;
    ok(MPI_File_get_info(file, &used));
    note_driver_in(used);
}

MPI_File open_view(const char *path, int mode, const Share *s) {
    MPI_File file;
    ok(MPI_File_open(MPI_COMM_WORLD, path, mode, options.hints, &file));
    ok(MPI_File_set_view(file, s->displacement, WORD, s->filetype, "native", options.hints));
    if (!*driver) note_driver(file);
    return file;
}

MPI_File create(const char *path, const Share *s) { return open_view(path, MPI_MODE_CREATE | MPI_MODE_RDWR, s); }

void remove_file(const char *path) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) unlink(path);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* A file in which only the kept words are right. */
void prepare_file(const char *path, const Share *s) {
    remove_file(path);
    if (rank) return;
    int fd = open(path, O_WRONLY | O_CREAT, 0666);
    for (int64_t at = 0; at < s->file_words; at += CHUNK) {
        int64_t words = s->file_words - at < CHUNK ? s->file_words - at : CHUNK;
        for (int64_t k = 0; k < words; k++) chunk[k] = s->is_kept && s->is_kept(at + k) ? word(at + k) : 0;
        if (write(fd, chunk, words * 8) != words * 8) die("cannot prepare the file");
    }
    if (close(fd)) die("cannot prepare the file");
}

/* Frees `back`. */
void check_read(uint64_t *back, const Share *s) {
    if (memcmp(back, s->data, s->words * 8)) die("the read returned wrong bytes");
    free(back);
}

static void check_words(int fd, const Share *s, int64_t from, int64_t to) {
    for (int64_t at = from; at < to; at += CHUNK) {
        int64_t words = to - at < CHUNK ? to - at : CHUNK;
        if (pread(fd, chunk, words * 8, s->header_bytes + at * 8) != words * 8) die("the file reads short");
        for (int64_t k = 0; k < words; k++) {
            bool in_hole = s->pitch && (at + k) % s->pitch >= s->island;
            uint64_t want = word(at + k);
            if (is_stamped(want)) want += s->stamp;
            if (s->is_big_endian) want = htobe64(want);
            if (chunk[k] != (in_hole ? 0 : want)) die("the file holds wrong bytes");
        }
    }
}

/* Reads the islands, and whatever else the file system has stored; it vouches that the rest is zero. */
static void check_sparse(int fd, const Share *s) {
    for (int64_t at = 0; at < s->file_words; at += s->pitch) check_words(fd, s, at, at + s->island);
    for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
        end = lseek(fd, start, SEEK_HOLE);
        if (end - start >= s->pitch * 8) die("this file system does not tell where a file's holes are");
        check_words(fd, s, start / 8, end / 8);
    }
}

void check_and_remove(const char *path, const Share *s) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        int fd = open(path, O_RDONLY);
        /* This node's client may hold pages from before the other nodes' writes. */
        if (getenv("CLUSTER")) posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        if (fd < 0 || lseek(fd, 0, SEEK_END) != s->header_bytes + s->file_words * 8) die("the file has the wrong size");
        if (s->pitch) check_sparse(fd, s);
        else check_words(fd, s, 0, s->file_words);
        close(fd);
    }
    remove_file(path);
}
