/* executable.h: one compiled variant of a trace, as plain data. Running it needs no LLVM. */
#ifndef WF_EMIT_EXECUTABLE_H
#define WF_EMIT_EXECUTABLE_H

#include "jit/size.h"

typedef enum {
    WF_ARG_BUFFER,    /* 8 bytes: the pointer of buffer `value` */
    WF_ARG_WORKSPACE, /* 8 bytes: the workspace pointer plus the size `value` */
    WF_ARG_SCALAR,    /* scalar `value`: 8 bytes for f64 and i64; else 4, a float or an int32 */
    WF_ARG_SIZE,      /* 4 or 8 bytes: the size `value` */
    /* For division by the size d = `value` in N = 32 or 64 bits, with l = ceil(log2 d) and d = 0 taken as 1:
     */
    WF_ARG_MULTIPLIER, /* N bits: floor(2^N (2^l - d) / d) + 1 */
    WF_ARG_SHIFT       /* 4 bytes: l */
} wf_arg_kind;

typedef struct {
    wf_arg_kind kind;
    uint32_t offset, bytes; /* in the kernel's argument block */
    int64_t value;
} wf_arg;

enum { WF_MAX_ARG_BYTES = 4096 };

typedef struct {
    const char *name;
    int block;
    int vgprs, sgprs, lds_bytes, scratch_bytes, code_bytes; /* 0 where the target's code does not say */
} wf_kernel_info;

/* A launch of `groups` workgroups is skipped when that is 0. They are all in x, unless `grid2d` is set. Then
 * x = min(groups, WF_GRID_WIDTH) and y = ceil(groups / x), and the surplus workgroups do nothing. */
enum { WF_GRID_WIDTH = 1 << 21 };

typedef struct {
    uint32_t kernel;
    const char *plan; /* a name from plan/geometry.h, such as "RowNormPlan" */
    wf_size groups;
    bool grid2d;
    uint32_t arg_count, arg_bytes;
    const wf_arg *args;
} wf_kernel_launch;

/* The output may be the very same memory as the input, whose dtype, shape and strides it has. */
typedef struct {
    uint32_t output, input;
} wf_alias;

typedef struct {
    const void *code; /* a linked code object, or PTX with its NUL; empty if there is no kernel */
    size_t code_bytes;
    WF_ARRAY(wf_kernel_info) kernels;
    WF_ARRAY(wf_kernel_launch) launches;
    WF_ARRAY(wf_size_row) sizes; /* starts with the DAG's rows */
    WF_ARRAY(wf_alias) aliases;
    wf_size workspace_bytes; /* from a pointer aligned to 16 bytes */
    const uint8_t *spills;   /* wf_schedule's, without the last zeros: enough to make the same plans again */
    size_t spill_count;
    const char *explanation; /* the plans in words, only in a program file */
    const char *ir;          /* the LLVM IR, only on request */
    wf_arena arena;          /* holds all of the above */
} wf_executable;

#endif
