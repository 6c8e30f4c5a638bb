/* Loads a module that links adio, and with it the MPI library. Then runs one that links only the latter. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *without = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) ? dlopen(argv[2], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!without) return fprintf(stderr, "%s\n", dlerror());
    int (*run)(int, char **) = dlsym(without, "main");
    return run(argc - 2, argv + 2);
}
