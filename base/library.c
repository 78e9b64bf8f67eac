#include "base/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"

static void *open_with(const char *path, int flags)
{
    wf_defer_fork();
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE | flags);
    wf_allow_fork();
    return library;
}

void *wf_library_open(const char *path) { return open_with(path, 0); }

typedef struct {
    const char *prefix;
    char path[PATH_MAX];
} search;

static int copy_path_if_found(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    search *s = argument;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : object->dlpi_name, s->prefix, strlen(s->prefix)) != 0)
        return 0;
    (void)snprintf(s->path, sizeof s->path, "%s", object->dlpi_name);
    return 1;
}

/* RTLD_DEFAULT would miss a copy that was opened with RTLD_LOCAL, as Python opens extensions. */
void *wf_library_of_host(const char *prefix)
{
    search s = {.prefix = prefix};
    wf_defer_fork(); /* the walk holds a lock of the loader's */
    bool found = dl_iterate_phdr(copy_path_if_found, &s);
    wf_allow_fork();
    return found ? open_with(s.path, RTLD_NOLOAD) : NULL;
}

void *wf_library_of_rocm(const char *folder, const char *const *files)
{
    const char *const places[][2] = {
        {folder, "/"}, {secure_getenv("ROCM_PATH"), "/lib/"}, {"", ""}, {"/opt/rocm", "/lib/"}};
    void *library = NULL;
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        for (const char *const *file = files; places[i][0] && *file && !library; file++) {
            char path[PATH_MAX];
            if (snprintf(path, sizeof path, "%s%s%s", places[i][0], places[i][1], *file) < PATH_MAX)
                library = wf_library_open(path);
        }
    }
    return library;
}

const char *wf_library_bind(void *library, const char *names, void *pointers)
{
    for (char *next = pointers; *names; names += strlen(names) + 1, next += sizeof(void *)) {
        void *function = dlsym(library, names);
        if (!function)
            return names;
        memcpy(next, (const void *)&function, sizeof function);
    }
    return NULL;
}
