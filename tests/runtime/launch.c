/* Programs on the simulator and the reference evaluator: variants, arguments, workspace, handles and
 * inspection. */
#include "runtime/compile.h"
#include <fenv.h>
#include <pmmintrin.h>

#include "tests/runtime/support.h"

#include "base/handle.h"

static wf_device *sim, *ref;

static void every_batch_size_takes_three_compiles(void)
{
    enum { MOST = 4096 };
    wf_program *program = compile(SCALE_ROWS, "gfx942", 0);
    float *x = filled(MOST * 8, 3), *y = filled(MOST * 8 + 1, 0);
    for (int64_t n = 1; n <= MOST; n++) {
        OK(wf_prepare(program, sim, ARGS(DIMS(n))));
        if (n > 8 && n % 511 > 2)
            continue;
        wf_number k = {.f = (double)n};
        OK(wf_launch(program, sim, ARGS(BUFFERS(x, y), DIMS(n), .scalars = &k, .scalar_count = 1)));
        CHECKF(y[0] == 3.0F * n && y[n * 8 - 1] == 3.0F * n && y[n * 8] == 0, "n = %d", (int)n);
    }
    CHECK_EQ(inspect(program, 1)->compile_count, 3);
    CHECK_CONTAINS(inspect(program, 2)->reason, "first use of the \"tiny\" variant, at n=1");
    CHECK_CONTAINS(inspect(program, -1)->reason, "this trace is new for gfx942");
    CHECK_CONTAINS(inspect(program, 1 << 26)->variant, "huge, wide");
    CHECK_EQ(strcmp(inspect(program, 1 << 17)->variant, "large"), 0);
    wf_program_free(program);
    free(x);
    free(y);
}

static void expect_tuned_at(const char *text, int id, int64_t first, int64_t second)
{
    wf_program *program = compile(text, "ref", 0);
    const wf_program_handle *handle = wf_handle_get(WF_HANDLE_PROGRAM, program);
    int64_t dims[WF_MAX_DIMS];
    wf_typical_dims(&handle->compiled->signature, id, dims);
    CHECKF(dims[0] == first && dims[1] == second, "%s is tuned at %ld, %ld for\n%s", wf_variant_name(id),
           dims[0], dims[1], text);
    wf_program_free(program);
}

static void expect_typical(const char *text, int batch, int64_t first, int64_t second)
{
    expect_tuned_at(text, wf_variant_id(batch, WF_LENGTH_ANY), first, second);
}

static void a_reduced_length_has_classes_of_its_own(void)
{
    const char *rows = "dim n = 100000\ndim w = 8\nx = input f32[n, w]\noutput y = softmax(x)\n";
    expect_tuned_at(rows, wf_variant_id(WF_BATCH_LARGE, 1), 100000, 8);
    expect_tuned_at(rows, wf_variant_id(WF_BATCH_MIDDLE, 1), 1562, 8);
    expect_tuned_at(rows, wf_variant_id(WF_BATCH_MIDDLE, 4), 64, 1 << 18);
    const char *cache = "dim n = 512\ndim past = 100\nx = input f32[n, past + n]\noutput y = softmax(x)\n";
    expect_tuned_at(cache, wf_variant_id(WF_BATCH_TINY, 3), 1, 4096);
    const char *image = "dim h = 512\ndim w = 512\nx = input f32[3, h * w]\noutput y = layernorm(x)\n";
    expect_tuned_at(image, wf_variant_id(WF_BATCH_ANY, 1), 1, 16);
    const char *both = "dim n = 8192\ndim d = 64\nx = input f32[n, d]\noutput y = sum(rmsnorm(x), axis=0)\n";
    expect_tuned_at(both, wf_variant_id(WF_BATCH_TINY, 3), 1, 4096);
}

/* Runs the second dim from 1 to 4096. */
static void expect_sweep(const char *text, int64_t first, size_t compiles, const char *last)
{
    wf_program *program = compile(text, "gfx942", WF_NO_CACHE);
    for (int64_t second = 1; second <= 4096; second++)
        OK(wf_prepare(program, sim, ARGS(DIMS(first, second))));
    wf_program_info *info;
    MUST(wf_inspect(program, (int64_t[]){first, 4096}, 2, &info));
    CHECK_EQ(info->compile_count, compiles);
    CHECKF(strcmp(info->variant, last) == 0, "the last variant is \"%s\"", info->variant);
    wf_free(info);
    wf_program_free(program);
}

static void every_length_takes_at_most_four_compiles(void)
{
    expect_sweep("dim b = 8\ndim s = 100\nx = input f16[b, s, s]\noutput y = softmax(x)\n", 8, 3,
                 "middle, length to 32768");
    expect_sweep("dim b = 1\ndim s = 512\nx = input f16[b, 32, s, s]\noutput y = softmax(x)\n", 1, 4,
                 "tiny, length to 32768, wide");
    expect_sweep("dim past = 2\ndim n = 1\nx = input f16[n, past + n]\noutput y = softmax(x)\n", 0, 3,
                 "large, length to 64");
}

static void widths_and_tables_do_not_count_as_batch(void)
{
    const char *width = "dim n = 1\ndim d = 4096\nx = input f32[n, d]\ny = rmsnorm(x)\noutput y\n";
    expect_typical(width, WF_BATCH_TINY, 1, 4096);
    expect_typical(width, WF_BATCH_MIDDLE, 64, 4096);
    expect_typical(width, WF_BATCH_LARGE, 4096, 4096);
    expect_typical(width, WF_BATCH_HUGE, 1 << 22, 4096);
    const char *table = "dim rows = 50000\ndim n = 100\nt = input f32[rows, 64]\ni = input i32[n]\ny = "
                        "gather(t, i)\noutput y\n";
    expect_typical(table, WF_BATCH_TINY, 50000, 1);
    expect_typical(table, WF_BATCH_MIDDLE, 50000, 100);
    const char *both = "dim b = 4\ndim s = 2048\nx = input f32[b, s, 64]\ny = neg(x)\noutput y\n";
    expect_typical(both, WF_BATCH_TINY, 1, 1);
    expect_typical(both, WF_BATCH_MIDDLE, 1, 128);
    expect_typical(both, WF_BATCH_LARGE, 4, 2048);
}

static void bad_arguments_are_refused(wf_device *device)
{
    wf_program *p = compile(SCALE_ROWS, "gfx942", 0);
    float x[9] = {0}, y[8] = {7};
    REFUSED(wf_launch(p, device, NULL), WF_ERR_ARGUMENT, "wf_launch_args is null");
    REFUSED(wf_launch(p, device, &(wf_launch_args){0}), WF_ERR_ARGUMENT, "sizeof(wf_launch_args)");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(x), DIMS(1))), WF_ERR_ARGUMENT, "takes 2 buffers");
    REFUSED(wf_launch(p, device, ARGS(.buffer_count = 2, DIMS(1))), WF_ERR_ARGUMENT, "given 0");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(1, 1))), WF_ERR_ARGUMENT, "takes 1 dims");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(1), .scalars = &(wf_number){0})), WF_ERR_ARGUMENT,
            "takes 1 scalars");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(-1))), WF_ERR_SHAPE, "dim n is -1");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(INT64_MAX))), WF_ERR_LIMIT, "overflows");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(INT64_C(1) << 58))), WF_ERR_LIMIT, "overflows");
    REFUSED(wf_inspect(p, &(int64_t){INT64_C(1) << 54}, 1, &(wf_program_info *){0}), WF_ERR_LIMIT,
            "more than a grid holds");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(NULL, y), DIMS(1))), WF_ERR_ARGUMENT, "pointer of x is null");
    REFUSED(wf_launch(p, device, ARGS(BUFFERS((char *)x + 2, y), DIMS(1))), WF_ERR_ARGUMENT, "aligned to 4");
    CHECK(y[0] == 7);
    OK(wf_launch(p, device, ARGS(BUFFERS(NULL, NULL), DIMS(0))));
    OK(wf_launch(p, device, ARGS(BUFFERS(x + 1, y), DIMS(1))));
    wf_program_free(p);

    p = compile("dim n = 8\nx = input f32[n]\ny = slice(x, axis=0, start=2, stop=6)\noutput y\n", "gfx942",
                0);
    REFUSED(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(3))), WF_ERR_SHAPE, "slice");
    wf_program_free(p);
}

static void structs_of_other_versions_work(void)
{
    wf_program *p = compile(ADD_ONE, "gfx942", 0);
    float x[] = {1, 2}, y[] = {0, 0};
    struct {
        wf_launch_args args;
        uint64_t added;
    } newer = {{.size = sizeof newer, BUFFERS(x, y)}, 0};
    OK(wf_launch(p, sim, &newer.args));
    newer.added = 1;
    REFUSED(wf_launch(p, sim, &newer.args), WF_ERR_UNSUPPORTED, "upgrade");
    newer.args.size = sizeof(wf_launch_args *);
    REFUSED(wf_launch(p, sim, &newer.args), WF_ERR_ARGUMENT, "set it to sizeof(wf_launch_args)");
    newer.args.size = offsetof(wf_launch_args, scalars);
    newer.args.dim_count = 99;
    OK(wf_launch(p, sim, &newer.args));

    wf_device_info older = {.size = offsetof(wf_device_info, description), .description = "untouched"};
    OK(wf_device_describe(sim, &older));
    CHECK(strcmp(older.name, "sim:gfx942") == 0 && strcmp(older.description, "untouched") == 0);
    wf_program_free(p);
}

static void bad_handles_get_a_status(void)
{
    wf_program *p = compile(ADD_ONE, "gfx942", 0), *stale = compile(ADD_ONE, "gfx942", 0), *made;
    wf_device *closed = open_device("ref");
    wf_program_free(stale);
    wf_program_free(stale);
    wf_device_close(closed);
    wf_device_close(closed);
    wf_program_info *info;
    void *memory;
    char *text;
    size_t length;
    void *programs[] = {NULL, stale, sim, &length}, *devices[] = {NULL, closed, p, &length};
    for (size_t i = 0; i < WF_COUNT(programs); i++) {
        REFUSED(wf_launch(programs[i], sim, ARGS()), WF_ERR_HANDLE, "program");
        REFUSED(wf_inspect(programs[i], NULL, 0, &info), WF_ERR_HANDLE, "program");
        REFUSED(wf_show(programs[i], NULL, 0, WF_VIEW_PLAN, &text, NULL), WF_ERR_HANDLE, "program");
        REFUSED(wf_export(programs[i], NULL, 0, &memory, &length), WF_ERR_HANDLE, "program");
        REFUSED(wf_prepare(p, devices[i], ARGS()), WF_ERR_HANDLE, "device");
        REFUSED(wf_device_alloc(devices[i], 4, &memory), WF_ERR_HANDLE, "device");
        REFUSED(wf_device_wait(devices[i], NULL), WF_ERR_HANDLE, "device");
        CHECK(!wf_device_target(devices[i]));
    }
    REFUSED(wf_compile((wf_trace *)p, NULL, &made), WF_ERR_HANDLE, "trace");
    CHECK(adds_one(p, sim));
    wf_program_free(p);
}

static void devices_are_named_with_care(void)
{
    wf_device *device;
    wf_program *p;
    const char *malformed[] = {"", "gpu", "sim:", "simulator", "ref:0", "hip:"};
    for (size_t i = 0; i < WF_COUNT(malformed); i++)
        REFUSED(wf_device_open(malformed[i], &device), WF_ERR_ARGUMENT, "use auto");
    REFUSED(wf_device_open("hip:-1", &device), WF_ERR_ARGUMENT, "not a device number");
    REFUSED(wf_device_open("cuda:99999999999", &device), WF_ERR_ARGUMENT, "not a device number");
    REFUSED(wf_device_open("cuda:999", &device), WF_ERR_NO_DEVICE, "no ");
    REFUSED(wf_device_open("sim:gfx803", &device), WF_ERR_UNSUPPORTED, "gfx803");
    REFUSED(wf_device_open("sim:sm_90", &device), WF_ERR_ARGUMENT, "AMD chips only");
    REFUSED(try_compile(ADD_ONE, "gfx942", 1 << 20, &p), WF_ERR_ARGUMENT, "unknown");

    setenv("WAVEFUSE_HIP_LIBRARY", "/no/such/library.so", 1);
    device = open_device("auto");
    wf_device_info info = {.size = sizeof info};
    OK(wf_device_describe(device, &info));
    CHECK_CONTAINS(info.name, "sim:gfx942");
    CHECK_CONTAINS(info.fallback, "/no/such/library.so");
    p = compile(ADD_ONE, "gfx1151", 0);
    REFUSED(wf_prepare(p, device, ARGS()), WF_ERR_UNSUPPORTED, "the program is for gfx1151");
    CHECK(adds_one(p, ref));
    wf_program_free(p);
    wf_device_close(device);
}

/* ---- A range of dims ---- */

#define CHAT "dim n = 1\ndim past = 512\nx = input f32[n, past + n]\noutput y = softmax(x)\n"
#define MAX_DIMS(...) \
    .max_dims = (int64_t[]) { __VA_ARGS__ }

static size_t compiles_at(wf_program *program, const int64_t *dims, size_t count)
{
    wf_program_info *info;
    MUST(wf_inspect(program, dims, count, &info));
    size_t compiles = info->compile_count;
    wf_free(info);
    return compiles;
}

static void a_prepared_chat_never_compiles(void)
{
    wf_program *chat = compile(CHAT, "gfx942", WF_NO_CACHE), *stepwise = compile(CHAT, "gfx942", WF_NO_CACHE);
    OK(wf_prepare(chat, sim, ARGS(DIMS(1, 0), MAX_DIMS(16, 2000))));
    CHECK_EQ(compiles_at(chat, NULL, 0), 6); /* two batches by three lengths */
    for (int64_t n = 1; n <= 16; n++)
        for (int64_t past = 0; past <= 2000; past++)
            OK(wf_prepare(chat, sim, ARGS(DIMS(n, past))));
    CHECK_EQ(compiles_at(chat, NULL, 0), 6);

    char *code[2];
    size_t bytes[2];
    MUST(wf_show(chat, (int64_t[]){9, 1999}, 2, WF_VIEW_CODE, &code[0], &bytes[0]));
    MUST(wf_show(stepwise, (int64_t[]){9, 1999}, 2, WF_VIEW_CODE, &code[1], &bytes[1]));
    CHECK(bytes[0] == bytes[1] && memcmp(code[0], code[1], bytes[0]) == 0);
    wf_free(code[0]);
    wf_free(code[1]);
    wf_program_free(stepwise);
    wf_program_free(chat);
}

static void expect_range(const char *text, const wf_launch_args *range, size_t compiles)
{
    wf_program *program = compile(text, "gfx942", WF_NO_CACHE);
    OK(wf_prepare(program, sim, range));
    CHECK_EQ(compiles_at(program, NULL, 0), compiles);
    wf_program_free(program);
}

static void a_range_meets_its_variants_and_no_more(void)
{
    expect_range(SCALE_ROWS, ARGS(DIMS(5), MAX_DIMS(8192)), 2);
    expect_range(SCALE_ROWS, ARGS(DIMS(8192), MAX_DIMS(1 << 27)), 3); /* large; huge; huge and wide */
    expect_range("dim b = 1\ndim t = 1\nx = input f32[b, t, 8]\noutput y = neg(x)\n",
                 ARGS(DIMS(0, 0), MAX_DIMS(3, 200)), 3);
    /* The largest corner passes the cache's end. */
    expect_range("dim n = 1\ndim past = 0\nc = input f32[300, 8]\noutput y = neg(slice(c, axis=0, "
                 "start=past, stop=past + n))\n",
                 ARGS(DIMS(1, 0), MAX_DIMS(200, 299)), 2);
}

static void a_bad_range_is_refused(void)
{
    wf_program *p = compile(SCALE_ROWS, "gfx942", WF_NO_CACHE);
    REFUSED(wf_prepare(p, sim, ARGS(DIMS(9), MAX_DIMS(8))), WF_ERR_ARGUMENT, "dim n runs from 9 to 8");
    REFUSED(wf_prepare(p, sim, ARGS(MAX_DIMS(8))), WF_ERR_ARGUMENT, "dims must give the smallest");
    REFUSED(wf_prepare(p, sim, ARGS(DIMS(1), MAX_DIMS(INT64_MAX))), WF_ERR_LIMIT, "overflows");
    CHECK_EQ(compiles_at(p, NULL, 0), 1);
    OK(wf_prepare(p, ref, ARGS(DIMS(1), MAX_DIMS(8))));
    wf_program_free(p);

    /* A caller's workspace must do for the whole range. */
    p = compile(LONG_SUM, "gfx942", 0);
    size_t bytes = inspect(p, 1)->workspace_bytes;
    void *workspace = malloc(bytes);
    REFUSED(wf_prepare(p, sim, ARGS(DIMS(1), MAX_DIMS(4), .workspace = workspace, .workspace_bytes = bytes)),
            WF_ERR_ARGUMENT, "the workspace has");
    free(workspace);
    wf_program_free(p);
}

static void workspace_is_kept_or_supplied(void)
{
    wf_program *p = compile(LONG_SUM, "gfx942", 0);
    size_t bytes = inspect(p, 2)->workspace_bytes;
    CHECK(bytes > 0);
    float *x = filled(2 * LONG_ROW, 1), y[2] = {0};
    char *own = malloc(bytes + 16);
    for (int64_t n = 1; n <= 2; n++) {
        OK(wf_launch(p, sim, ARGS(BUFFERS(x, y), DIMS(n))));
        CHECK(y[n - 1] == LONG_ROW);
    }
    y[1] = 0;
    OK(wf_launch(p, sim, ARGS(BUFFERS(x, y), DIMS(2), .workspace = own, .workspace_bytes = bytes)));
    CHECK(y[1] == LONG_ROW);
    REFUSED(wf_launch(p, sim, ARGS(BUFFERS(x, y), DIMS(2), .workspace = own, .workspace_bytes = bytes - 1)),
            WF_ERR_ARGUMENT, "these dims need");
    REFUSED(wf_launch(p, sim, ARGS(BUFFERS(x, y), DIMS(2), .workspace = own + 4, .workspace_bytes = bytes)),
            WF_ERR_ARGUMENT, "aligned to 16");
    REFUSED(wf_launch(p, sim, ARGS(BUFFERS(x, y), DIMS(2), .workspace = x, .workspace_bytes = bytes)),
            WF_ERR_ALIAS, "workspace overlaps x");
    free(own);
    free(x);
    wf_program_free(p);
}

/* The host flushes denormals, rounds down and traps, from parsing to the launch. */
static void the_hosts_float_mode_changes_nothing(wf_device *device)
{
    const char *text =
        "x = input f32[1]\nk = scalar f32 = 1e-40\noutput a = add(x, 1e-40)\noutput b = add(x, k)\n"
        "output c = add(x, 0.1)\noutput d = add(x, div(1.0, 0.0))\n";
    uint32_t x = 1, y[4] = {0};
    fesetround(FE_DOWNWARD);
    feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
    unsigned mode = _mm_getcsr() & ~_MM_EXCEPT_MASK;
    wf_program *p = compile(text, wf_device_target(device), WF_NO_CACHE);
    char *printed;
    MUST(wf_show(p, NULL, 0, WF_VIEW_TRACE, &printed, NULL));
    OK(wf_launch(p, device, ARGS(BUFFERS(&x, y, y + 1, y + 2, y + 3))));
    CHECK((_mm_getcsr() & ~_MM_EXCEPT_MASK) == mode && fegetround() == FE_DOWNWARD);
    fesetenv(FE_DFL_ENV);
    CHECK(y[0] == 0x116C3 && y[1] == 0x116C3 && y[2] == 0x3DCCCCCD && y[3] == 0x7F800000);
    CHECK_CONTAINS(printed, "add(x, 0.1)");
    wf_free(printed);
    wf_program_free(p);
}

static void scalars_reach_kernels_as_the_reference_reads_them(void)
{
    const wf_number floats[] = {{.f = 1.001}, {.f = -1e300}, {.f = 1e-42}},
                    integers[] = {{.i = -3}, {.i = 256}, {.i = 0x180000081}};
    for (wf_dtype dtype = WF_F64; dtype <= WF_BOOL; dtype++) {
        char text[128];
        (void)snprintf(text, sizeof text, "k = scalar %s = 1\ny = cast(k, f64)\noutput y\n",
                       wf_dtype_name(dtype));
        wf_program *p = compile(text, "gfx942", 0);
        for (size_t i = 0; i < WF_COUNT(floats); i++) {
            const wf_number *k = dtype < WF_I64 ? &floats[i] : &integers[i];
            double got = 0, wanted = 1;
            OK(wf_launch(p, sim, ARGS(BUFFERS(&got), .scalars = k, .scalar_count = 1)));
            OK(wf_launch(p, ref, ARGS(BUFFERS(&wanted), .scalars = k, .scalar_count = 1)));
            CHECKF(got == wanted, "%s, value %zu: %g, not %g", wf_dtype_name(dtype), i, got, wanted);
        }
        wf_program_free(p);
    }
}

static void keep_counts(size_t launch, const wf_counts *counts, void *user)
{
    uint64_t by_opcode = 0;
    for (size_t i = 0; i < counts->opcode_count; i++)
        by_opcode += counts->opcode_executions[i];
    CHECK(launch == 0 && by_opcode == counts->instructions);
    *(wf_counts *)user = *counts;
}

static void inspection_agrees_with_the_simulator(void)
{
    wf_program *p = compile(SCALE_ROWS, "gfx942", 0);
    const wf_program_info *info = inspect(p, 3);
    CHECK(info->buffer_count == 2 && info->scalar_count == 1 && info->dim_count == 1 &&
          info->launch_count == 1);
    const wf_buffer_info *y = info->buffers[1];
    CHECK(strcmp(y->name, "y") == 0 && y->role == WF_ROLE_OUTPUT && y->type.shape[0] == 3 &&
          y->strides[0] == 8 && y->bytes == 96);
    CHECK(info->scalars[0]->default_value.f == 2 && info->dims[0]->default_value.i == 8192);
    CHECK_EQ(info->launches[0]->waves_per_simd, 8);
    CHECK_EQ(info->min_bytes, 192);

    float in[24] = {0}, out[24];
    wf_counts counts = {0};
    wf_simulation simulation = {
        .size = sizeof simulation, .flags = WF_CHECK_RACES, .counted = keep_counts, .user = &counts};
    wf_simulation unknown = {.size = sizeof unknown, .flags = 1U << 20};
    CHECK_EQ(wf_launch(p, sim, ARGS(BUFFERS(in, out), DIMS(3), .simulation = &unknown)), WF_ERR_ARGUMENT);
    OK(wf_launch(p, sim, ARGS(BUFFERS(in, out), DIMS(3), .simulation = &simulation)));
    CHECK(counts.bytes_read == 96 && counts.bytes_written == 96);

    const char *words[] = {"dim n = 8192", "ElementwisePlan", "amdgpu_kernel",
                           "s_endpgm",     "a model",         "\177ELF"};
    for (wf_view view = WF_VIEW_TRACE; view <= WF_VIEW_CODE; view++) {
        char *text;
        if (OK(wf_show(p, NULL, 0, view, &text, NULL)))
            CHECK_CONTAINS(text, words[view]);
        wf_free(text);
    }
    wf_program_free(p);

    /* Only the rows that are picked count, and a table that is only written is not read. */
    p = compile(
        "t = input f32[1000, 4]\nc = input f32[500, 4]\ni = input i32[3]\nstore c[i] = gather(t, i)\n", "ref",
        0);
    CHECK_EQ(inspect(p, -1)->min_bytes, 48 + 48 + 12);
    wf_program_free(p);
}

int main(void)
{
    use_empty_cache();
    sim = open_device("sim");
    ref = open_device("ref");
    every_batch_size_takes_three_compiles();
    widths_and_tables_do_not_count_as_batch();
    a_reduced_length_has_classes_of_its_own();
    every_length_takes_at_most_four_compiles();
    bad_arguments_are_refused(sim);
    bad_arguments_are_refused(ref);
    structs_of_other_versions_work();
    bad_handles_get_a_status();
    devices_are_named_with_care();
    a_prepared_chat_never_compiles();
    a_range_meets_its_variants_and_no_more();
    a_bad_range_is_refused();
    workspace_is_kept_or_supplied();
    scalars_reach_kernels_as_the_reference_reads_them();
    the_hosts_float_mode_changes_nothing(sim);
    the_hosts_float_mode_changes_nothing(ref);
    inspection_agrees_with_the_simulator();
    wf_device_close(sim);
    wf_device_close(ref);
    return check_status();
}
