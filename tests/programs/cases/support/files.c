#include "cases.h"

void use_name(const char *name) { snprintf(path, sizeof path, "%s/%s", folder, name); }

void use_numbered_name(int number) { snprintf(path, sizeof path, "%s/data%d", folder, number); }

void put_bytes(off_t at, const void *bytes, size_t size) {
    MPI_Barrier(WORLD);
    if (rank == 0) {
        int fd = open(path, O_WRONLY | O_CREAT, 0644);
        expect(pwrite(fd, bytes, size, at) == (ssize_t)size, "cannot prepare the file");
        close(fd);
    }
    MPI_Barrier(WORLD);
}

void put_ints(const int *values, int count) { put_bytes(0, values, count * sizeof *values); }

ssize_t get_bytes(off_t at, void *bytes, size_t size) {
    int fd = open(path, O_RDONLY);
    ssize_t got = pread(fd, bytes, size, at);
    close(fd);
    return got;
}

int int_at(off_t at) {
    int value = UNTOUCHED;
    get_bytes(at, &value, sizeof value);
    return value;
}

off_t bytes_on_disk(void) {
    struct stat st;
    return stat(path, &st) ? -1 : st.st_size;
}

int file_holds(const int *want, int count) {
    int *got = blank(count);
    return get_bytes(0, got, count * sizeof *got) == count * 4L && !memcmp(got, want, count * sizeof *got);
}

void expect_file(const int *want, int count) {
    int *got = blank(count);
    SAME(bytes_on_disk(), count * 4L);
    get_bytes(0, got, count * sizeof *got);
    expect_ints("file", got, want, count);
    MPI_Barrier(WORLD);
}

int folder_entries(void) {
    int count = 0;
    DIR *dir = opendir(folder);
    while (dir && readdir(dir)) count++;
    if (dir) closedir(dir);
    return count - 2;
}

MPI_File open_with(MPI_Comm comm, int mode, MPI_Info info) {
    MPI_File file = MPI_FILE_NULL;
    OK(MPI_File_open(comm, path, mode, info, &file));
    return file;
}

MPI_File open_file(int mode) { return open_with(WORLD, mode, MPI_INFO_NULL); }

MPI_File open_device(const char *device) {
    if (rank == 0) expect(symlink(device, path) == 0, "cannot link to %s", device);
    MPI_Barrier(WORLD);
    return open_file(MPI_MODE_WRONLY);
}

void close_file(MPI_File *file) {
    OK(MPI_File_close(file));
    MPI_Barrier(WORLD);
}

void sync_barrier_sync(MPI_File file) {
    OK(MPI_File_sync(file));
    MPI_Barrier(WORLD);
    OK(MPI_File_sync(file));
}

MPI_Offset position(MPI_File file) {
    MPI_Offset at = -1;
    OK(MPI_File_get_position(file, &at));
    return at;
}

MPI_Offset shared_position(MPI_File file) {
    MPI_Offset at = -1;
    OK(MPI_File_get_position_shared(file, &at));
    return at;
}

MPI_Offset size_of(MPI_File file) {
    MPI_Offset size = -1;
    OK(MPI_File_get_size(file, &size));
    return size;
}

MPI_File open_hinted(int mode, const char *key, const char *value) {
    MPI_Info info = hint(key, value);
    MPI_File file = open_with(WORLD, mode, info);
    MPI_Info_free(&info);
    return file;
}

MPI_Info hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

const char *hint_in_effect(MPI_File file, const char *key) {
    static char value[MPI_MAX_INFO_VAL + 1];
    MPI_Info info;
    int found;
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    return found ? value : "";
}

void expect_hint(MPI_File file, const char *key, const char *want) {
    const char *value = hint_in_effect(file, key);
    expect(!strcmp(value, want), "%s is \"%s\", not \"%s\"", key, value, want);
}

void expect_outstanding_writes(int each) {
    MPI_Request *requests = calloc(each, sizeof *requests);
    MPI_Status *statuses = calloc(each, sizeof *statuses);
    int *at = dealt(each, 1), *mine = series(each, rank + 1, ranks);
    MPI_File file = open_file(NEW_FILE);
    for (int i = 0; i < each; i++) OK(MPI_File_iwrite_at(file, 4L * at[i], mine + i, 1, MPI_INT, requests + i));
    OK(MPI_Waitall(each, requests, statuses));
    for (int i = 0; i < each; i++) SAME(count_of(statuses + i, MPI_INT), 1);
    close_file(&file);
    expect_file(series(each * ranks, 1, 1), each * ranks);
    free(requests);
    free(statuses);
}

static long io_counter(const char *format) {
    long count = -1;
    FILE *counters = fopen("/proc/self/io", "r");
    expect(fscanf(counters, format, &count) == 1, "no counters");
    fclose(counters);
    return count;
}

long write_calls(void) { return io_counter("rchar: %*d wchar: %*d syscr: %*d syscw: %ld"); }

long read_bytes(void) { return io_counter("rchar: %ld"); }
