/* job.h: from a command line to a program: the file, the options that both commands share, and --set. */
#ifndef WF_TOOLS_JOB_H
#define WF_TOOLS_JOB_H

#include "cli.h"

#define JOB_OPTIONS_HELP                                                                               \
    "  --set NAME=VALUE    give a dim or a scalar another value than its default\n"                    \
    "  --json              print one JSON object instead of text\n"                                    \
    "  --unfused           compile one launch for each operation, to compare against\n"                \
    "  --batch-invariant   keep a row's bits independent of the batch around it\n"                     \
    "  --fast-math         let division, square root and functions lose their last bits\n"             \
    "  --link-with-comgr   link through AMD's comgr instead of in memory, to compare against\n"        \
    "  --compute-units N   plan for a chip of N compute units; by default, the device's or the top "   \
    "model's\n"                                                                                        \
    "  --no-cache          neither look in the caches nor add to them\n"                               \
    "  --plugin LIBRARY    call wavefuse_plugin() in this shared library, to register intrinsics\n"    \
    "  --verbose           print the library's log, which says why each compile happened\n"            \
    "  --help, --version\n"                                                                            \
    "\n"                                                                                               \
    "TRACE is trace text or an exported program; - reads it from standard input. WAVEFUSE_CACHE_DIR\n" \
    "moves the disk cache. Exit status: 0 done, 1 the run or the check failed, 2 bad usage or bad input.\n"

/* Start from {0}. */
typedef struct {
    const char *path;
    string_list settings;
    uint32_t flags;
    uint32_t imported_flags; /* those that a program file was compiled with */
    int64_t compute_units;   /* 0 unless given */
    bool json, verbose;

    /* From job_open. */
    char *file;
    size_t file_length;
    wf_trace *trace; /* NULL for an exported program */
    int64_t *dims;
    wf_number *scalars;
    size_t dim_count, scalar_count;
} job;

/* Takes the next argument, which the command itself did not know. */
void job_take(job *j, arguments *args, const char *help);
void job_open(job *j);
/* NULL is the default target, or an exported program's first. */
wf_program *job_program(const job *j, const char *target);
wf_program_info *job_inspect(const job *j, wf_program *program);
/* NULL where there are no estimates: for ref, and for an exported program. */
wf_report *job_explain(const job *j, wf_program *program);
char *job_show(const job *j, wf_program *program, wf_view view, size_t *length);
/* One for each buffer, for free(). */
wf_check_rule *job_check_rules(const job *j, wf_program *program, size_t buffer_count);
void job_close(job *j);

#endif
