/* on_disk.c: a folder of program files, each named by its key, and the public calls that manage the
 * caches.
 *
 * There is no index and no lock file. A file's time is its last use, and whoever finds the folder over its
 * bound removes the oldest. Only files with names like ours are ever counted or removed.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/lock.h"
#include "runtime/cache/cache.h"
#include "runtime/files.h"
#include "runtime/format.h"
#include "runtime/public.h"

#define ENTRY_SUFFIX ".wfp"

enum {
    DEFAULT_MB = 256,
    QUICKLY_LISTED_MB = 16,
    ABANDONED_AFTER_SECONDS = 600,
    MAX_FOLDER = PATH_MAX - 2 * WF_MAX_FILE_NAME
};

atomic_uint_fast64_t wf_cache_events[WF_FROM_COMPILER + 1];

/* ---- Settings ---- */

typedef struct {
    char folder[MAX_FOLDER];
    int64_t max_bytes;
} settings;

static struct {
    pthread_mutex_t lock;
    settings chosen; /* by wf_cache_configure: "" and -1 leave it to the environment */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .chosen.max_bytes = -1};

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static int64_t bound_from_environment(void)
{
    const char *text = variable("WAVEFUSE_CACHE_MB");
    char *end = NULL;
    long long mb = text ? strtoll(text, &end, 10) : DEFAULT_MB;
    if (text && (*end || mb < 0)) {
        wf_log(WF_LOG_WARNING, "WAVEFUSE_CACHE_MB is \"%s\", not a whole number; using %d", text, DEFAULT_MB);
        mb = DEFAULT_MB;
    }
    return mb > INT64_MAX >> 20 ? INT64_MAX : mb << 20;
}

static void folder_from_environment(char folder[MAX_FOLDER])
{
    const char *own = variable("WAVEFUSE_CACHE_DIR"), *xdg = variable("XDG_CACHE_HOME"),
               *home = variable("HOME");
    int length = own                    ? snprintf(folder, MAX_FOLDER, "%s", own)
                 : xdg && xdg[0] == '/' ? snprintf(folder, MAX_FOLDER, "%s/wavefuse", xdg)
                 : home                 ? snprintf(folder, MAX_FOLDER, "%s/.cache/wavefuse", home)
                                        : MAX_FOLDER;
    if (length >= MAX_FOLDER)
        folder[0] = '\0';
}

/* False if the disk cache is off. */
static bool current_settings(settings *s)
{
    wf_lock(&state.lock);
    *s = state.chosen;
    wf_unlock(&state.lock);
    if (!s->folder[0])
        folder_from_environment(s->folder);
    if (s->max_bytes < 0)
        s->max_bytes = bound_from_environment();
    return s->folder[0] && s->max_bytes > 0;
}

wf_status wf_cache_configure(const char *directory, int64_t max_bytes)
{
    if (directory && strlen(directory) >= MAX_FOLDER)
        return wf_fail(WF_ERR_LIMIT, "the cache folder's name must be shorter than %d bytes", MAX_FOLDER);
    wf_lock(&state.lock);
    (void)snprintf(state.chosen.folder, MAX_FOLDER, "%s", directory ? directory : "");
    state.chosen.max_bytes = max_bytes;
    wf_unlock(&state.lock);
    return WF_OK;
}

/* ---- Keys ---- */

static bool holds_address(const struct dl_phdr_info *object, uintptr_t address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

/* The linker's notes include the build id, a hash of all our code and of the bitcode that is built in. */
static int append_own_notes(struct dl_phdr_info *object, size_t size, void *key)
{
    (void)size;
    if (!holds_address(object, (uintptr_t)&state))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            wf_text_append(key, (const void *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz);
    }
    return 1;
}

bool wf_disk_begin_key(wf_text *key)
{
    settings s;
    if (!current_settings(&s))
        return false;
    wf_text_printf(key, "wavefuse " WF_VERSION ";");
    wf_defer_fork(); /* the walk holds a lock of the loader's */
    dl_iterate_phdr(append_own_notes, key);
    wf_allow_fork();
    return true;
}

/* ---- The folder ---- */

typedef struct {
    char name[WF_MAX_FILE_NAME];
    struct timespec used;
    uint64_t bytes;
    bool partial;
} entry;

typedef struct {
    DIR *folder; /* NULL if it does not exist */
    wf_text entries;
    size_t count, partials;
    uint64_t bytes;
} listing;

static bool is_ours(const char *name, bool *partial)
{
    size_t length = strlen(name), suffix = strlen(WF_PARTIAL_SUFFIX);
    if (length >= WF_MAX_FILE_NAME || strspn(name, "0123456789abcdef") != WF_DIGEST_DIGITS ||
        strncmp(name + WF_DIGEST_DIGITS, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) != 0)
        return false;
    *partial = strcmp(name + length - suffix, WF_PARTIAL_SUFFIX) == 0;
    return *partial || length == WF_DIGEST_DIGITS + strlen(ENTRY_SUFFIX);
}

/* close_listing is due even on failure. */
static wf_status open_listing(const char *path, listing *l)
{
    *l = (listing){.folder = opendir(path)};
    if (!l->folder)
        return errno == ENOENT || errno == ENOTDIR ? WF_OK : wf_io_error("list", path);
    for (struct dirent *file; (file = readdir(l->folder));) {
        entry e = {0};
        struct stat about;
        if (!is_ours(file->d_name, &e.partial) ||
            fstatat(dirfd(l->folder), file->d_name, &about, AT_SYMLINK_NOFOLLOW))
            continue;
        memcpy(e.name, file->d_name, strlen(file->d_name));
        e.used = about.st_mtim;
        e.bytes = (uint64_t)about.st_size;
        wf_text_append(&l->entries, &e, sizeof e);
        l->count++;
        l->partials += e.partial;
        l->bytes += e.bytes;
    }
    return l->entries.failed ? wf_out_of_memory() : WF_OK;
}

static void close_listing(listing *l)
{
    if (l->folder)
        closedir(l->folder);
    wf_text_free(&l->entries);
}

static int oldest_first(const void *left, const void *right)
{
    const struct timespec *x = &((const entry *)left)->used, *y = &((const entry *)right)->used;
    if (x->tv_sec != y->tv_sec)
        return x->tv_sec < y->tv_sec ? -1 : 1;
    return (x->tv_nsec > y->tv_nsec) - (x->tv_nsec < y->tv_nsec);
}

/* Removes what dead writers left, and, if there are more than `most` bytes, the oldest files until an eighth
 * of that is free. With 0 it removes every file. */
static wf_status sweep(const char *path, uint64_t most, uint64_t *left)
{
    listing l;
    wf_status status = open_listing(path, &l);
    entry *entries = (entry *)l.entries.data;
    size_t count = status == WF_OK ? l.count : 0;
    if (count)
        qsort(entries, count, sizeof *entries, oldest_first);
    uint64_t goal = l.bytes > most ? most - most / 8 : most;
    time_t now = time(NULL);
    for (size_t i = 0; i < count; i++) {
        bool abandoned = entries[i].partial && entries[i].used.tv_sec < now - ABANDONED_AFTER_SECONDS;
        if (l.bytes <= goal && most > 0 && !abandoned)
            continue;
        if (unlinkat(dirfd(l.folder), entries[i].name, 0) == 0 || errno == ENOENT)
            l.bytes -= entries[i].bytes;
        else
            status = wf_io_error("remove files from", path);
    }
    *left = l.bytes;
    close_listing(&l);
    return status;
}

/* Listing the folder at every write would cost more than the compile, so a process does it after each
 * sixteenth of the bound. With a large bound, its first time comes at a point drawn from the key: short-lived
 * processes then share the work, and do not each pay for it. */
static wf_status keep_bound(const settings *s, wf_digest key, size_t added)
{
    static wf_claim claim;
    static uint64_t known_folder, bytes_then, written_since;
    uint64_t most = (uint64_t)s->max_bytes, interval = most / 16;
    uint64_t folder = wf_mix(wf_digest_of(s->folder, strlen(s->folder)).low, most);
    wf_status status = WF_OK;
    wf_claim_take(&claim);
    if (folder != known_folder) {
        known_folder = folder;
        bytes_then = 0;
        written_since = most > (uint64_t)QUICKLY_LISTED_MB << 20 ? key.low % interval : interval;
    }
    written_since += added;
    if (written_since > interval || bytes_then + written_since > most) {
        status = sweep(s->folder, most, &bytes_then);
        written_since = 0;
    }
    wf_claim_release(&claim);
    return status;
}

wf_status wf_disk_read(wf_digest key, void **bytes, size_t *length)
{
    settings s;
    *bytes = NULL;
    if (!current_settings(&s))
        return WF_OK;
    char name[WF_MAX_FILE_NAME], path[PATH_MAX];
    wf_file_name(key, ENTRY_SUFFIX, name);
    (void)snprintf(path, sizeof path, "%s/%s", s.folder, name);
    wf_status status = wf_read_file(path, WF_MAX_FILE_BYTES, bytes, length);
    if (status == WF_OK)
        utimensat(AT_FDCWD, path, NULL, 0);
    return status == WF_ERR_IO ? WF_OK : status;
}

wf_status wf_disk_write(wf_digest key, const void *bytes, size_t length)
{
    settings s;
    if (!current_settings(&s))
        return WF_OK;
    char name[WF_MAX_FILE_NAME];
    wf_file_name(key, ENTRY_SUFFIX, name);
    WF_TRY(wf_publish_file(s.folder, name, bytes, length));
    return keep_bound(&s, key, length);
}

wf_status wf_cache_describe(wf_cache_info *info)
{
    settings s;
    listing l = {0};
    bool on = current_settings(&s);
    wf_status status = on ? open_listing(s.folder, &l) : WF_OK;
    wf_cache_info ours = {.max_bytes = (uint64_t)s.max_bytes,
                          .bytes = l.bytes,
                          .entries = l.count - l.partials,
                          .memory_hits = wf_cache_events[WF_FROM_MEMORY],
                          .disk_hits = wf_cache_events[WF_FROM_DISK],
                          .compiles = wf_cache_events[WF_FROM_COMPILER]};
    close_listing(&l);
    WF_TRY(status);
    (void)snprintf(ours.directory, sizeof ours.directory, "%s", on ? s.folder : "");
    return wf_struct_out(info, &ours, sizeof ours, "wf_cache_info");
}

wf_status wf_cache_clear(uint32_t caches)
{
    if (caches & ~(uint32_t)(WF_CACHE_MEMORY | WF_CACHE_DISK))
        return wf_fail(WF_ERR_ARGUMENT, "wf_cache_clear takes WF_CACHE_MEMORY, WF_CACHE_DISK or both");
    if (caches & WF_CACHE_MEMORY)
        wf_memory_clear();
    settings s;
    uint64_t left;
    current_settings(&s); /* a cache that is turned off may still hold entries */
    return caches & WF_CACHE_DISK && s.folder[0] ? sweep(s.folder, 0, &left) : WF_OK;
}
