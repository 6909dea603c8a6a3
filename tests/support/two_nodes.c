/* Preloaded, it answers stoker's questions about NUMA from the files in $NUMA_ANSWERS. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NODES "/sys/devices/system/node/"

/* Meson builds with 64-bit offsets, so this is stoker's fopen. */
FILE *fopen64(const char *filename, const char *modes) {
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen64");
    const char *answer = NULL;
    if (strncmp(filename, NODES, strlen(NODES)) == 0 && strstr(filename, "/cpulist"))
        answer = filename + strlen(NODES);
    else if (strstr(filename, "/numa_node"))
        answer = "gpu_node";
    if (!answer)
        return real(filename, modes);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("NUMA_ANSWERS"), answer);
    return real(path, modes);
}
