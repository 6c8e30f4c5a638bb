/* Loads an MPI program as an interpreter loads a module: late, and without sharing its symbols. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *module = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!module) return fprintf(stderr, "%s\n", dlerror());
    int (*run)(int, char **) = dlsym(module, "main");
    return run(argc - 1, argv + 1);
}
