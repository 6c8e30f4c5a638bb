/* Stands in for CUDA's driver or, with -DHIP, for HIP's runtime. Its one allocation faults when it is touched, and the
 * bytes lie in a second mapping. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, ILLEGAL_ADDRESS = 700, MEMORY_HOST = 1, MEMORY_DEVICE = 2 };

static char *device, *bytes;
static size_t size;
size_t largest_copy, copies;
int is_broken;

char *device_allocate(size_t wanted, char **contents) {
    size = wanted;
    *contents = bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return device = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int is_on_device(const void *address) { return (uintptr_t)address - (uintptr_t)device < size; }

static char *reachable(const char *address) {
    return is_on_device(address) ? bytes + (address - device) : (char *)address;
}

static int copy(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width, size_t height) {
    if (is_broken) return ILLEGAL_ADDRESS;
    if (is_on_device(to) == is_on_device(from) || width > to_pitch || width > from_pitch) return INVALID_VALUE;
    for (size_t row = 0; row < height; row++)
        memcpy(reachable(to) + row * to_pitch, reachable(from) + row * from_pitch, width);
    if (width * height > largest_copy) largest_copy = width * height;
    copies++;
    return 0;
}

#ifdef HIP

static _Thread_local int last_error;

int is_as_it_was(void) { return last_error == 0; }

int hipPeekAtLastError(void) { return last_error; }

int hipGetLastError(void) {
    int error = last_error;
    last_error = 0;
    return error;
}

int hipMemGetAddressRange(void **base, size_t *length, void *address) {
    if (!is_on_device(address)) return last_error = INVALID_VALUE;
    *base = device, *length = size;
    return 0;
}

int hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height, int kind) {
    return kind == 4 ? copy(to, to_pitch, from, from_pitch, width, height) : INVALID_VALUE;
}

int hipMemcpy(void *to, const void *from, size_t length, int kind) {
    return hipMemcpy2D(to, length, from, length, length, 1, kind);
}

#else

/* The memory belongs to another context than the thread's own. */
static char own_context, memorys_context;
static _Thread_local void *current = &own_context;

struct memcpy_2d {
    size_t from_x, from_y;
    int from_type;
    const char *from_host, *from_device;
    void *from_array;
    size_t from_pitch, to_x, to_y;
    int to_type;
    char *to_host, *to_device;
    void *to_array;
    size_t to_pitch, width, height;
};

int is_as_it_was(void) { return current == &own_context; }

int cuCtxGetCurrent(void **context) { return *context = current, 0; }

int cuCtxPushCurrent_v2(void *context) { return current = context, 0; }

int cuCtxPopCurrent_v2(void **context) { return *context = current, current = &own_context, 0; }

int cuStreamSynchronize(void *stream) { return stream ? INVALID_VALUE : 0; }

int cuPointerGetAttribute(void *answer, int attribute, const void *address) {
    if (!is_on_device(address) || attribute < 1 || attribute > 2) return INVALID_VALUE;
    if (attribute == 1) *(void **)answer = &memorys_context;
    else *(unsigned *)answer = MEMORY_DEVICE;
    return 0;
}

int cuMemcpy2DUnaligned_v2(const struct memcpy_2d *rows) {
    if (current != &memorys_context) return INVALID_CONTEXT;
    char *to = rows->to_type == MEMORY_HOST ? rows->to_host : rows->to_device;
    const char *from = rows->from_type == MEMORY_HOST ? rows->from_host : rows->from_device;
    return copy(to, rows->to_pitch, from, rows->from_pitch, rows->width, rows->height);
}

int cuMemcpyDtoH_v2(char *to, const char *from, size_t length) {
    if (current != &memorys_context) return INVALID_CONTEXT;
    return is_on_device(from) ? copy(to, length, from, length, length, 1) : INVALID_VALUE;
}

int cuMemcpyHtoD_v2(char *to, const char *from, size_t length) {
    if (current != &memorys_context) return INVALID_CONTEXT;
    return is_on_device(to) ? copy(to, length, from, length, length, 1) : INVALID_VALUE;
}

#endif
