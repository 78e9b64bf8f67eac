/* Program files: every chip and variant, files of earlier versions, and damage. */
#include "runtime/files.h"
#include "runtime/format.h"
#include "tests/runtime/support.h"

static const char *const chips[] = {"gfx942", "gfx90a", "gfx1151"};

static void scales_rows(const void *bytes, size_t length, const char *target, const char *device_name)
{
    wf_program *p;
    wf_device *device = open_device(device_name);
    MUST(wf_import(bytes, length, target, &p));
    const int64_t sizes[] = {1, 19, 989};
    for (size_t i = 0; i < WF_COUNT(sizes); i++) {
        int64_t n = sizes[i];
        float *x = filled(n * 8, 3), *y = filled(n * 8, 0);
        OK(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(n))));
        CHECKF(y[0] == 6 && y[n * 8 - 1] == 6, "%s, n = %d", device_name, (int)n);
        free(x);
        free(y);
    }
    CHECK_CONTAINS(inspect(p, 1 << 27)->variant, "wide");
    wf_program_free(p);
    wf_device_close(device);
}

static void runs_everywhere(const void *bytes, size_t length)
{
    uint64_t compiles = cache_info().compiles;
    scales_rows(bytes, length, NULL, "sim:gfx942");
    scales_rows(bytes, length, "gfx90a:xnack-", "sim:gfx90a");
    scales_rows(bytes, length, "gfx1151", "sim:gfx1151");
    scales_rows(bytes, length, "ref", "ref");
    CHECK_EQ(cache_info().compiles, compiles);
}

static void one_file_serves_three_chips(void)
{
    wf_program *p = compile(SCALE_ROWS, "gfx90a", 0), *imported;
    void *bytes, *alone, *again;
    size_t length, alone_length, again_length;
    MUST(wf_export(p, chips, WF_COUNT(chips), &bytes, &length));
    runs_everywhere(bytes, length);
    REFUSED(wf_import(bytes, length, "sm_90", &imported), WF_ERR_UNSUPPORTED,
            "for gfx942, gfx90a, gfx1151, not sm_90");
    REFUSED(wf_export(p, (const char *[]){"ref"}, 1, &alone, &alone_length), WF_ERR_ARGUMENT, "needs a chip");

    MUST(wf_import(bytes, length, "gfx90a", &imported));
    MUST(wf_export(p, NULL, 0, &alone, &alone_length));
    MUST(wf_export(imported, NULL, 0, &again, &again_length));
    CHECK(alone_length == again_length && memcmp(alone, again, alone_length) == 0);
    wf_free(again);
    REFUSED(wf_export(imported, chips, 1, &again, &again_length), WF_ERR_UNSUPPORTED, "compile its trace");
    char *text;
    REFUSED(wf_show(imported, NULL, 0, WF_VIEW_IR, &text, NULL), WF_ERR_UNSUPPORTED, "no steps or LLVM IR");
    wf_report *report;
    REFUSED(wf_explain(imported, NULL, 0, &report), WF_ERR_UNSUPPORTED, "no estimates");
    wf_free(alone);
    wf_free(bytes);
    wf_program_free(imported);
    wf_program_free(p);
}

/* One n for each of the variants of SCALE_ROWS that a launch can reach. */
static const int64_t one_of_each[] = {1, 19, 989, 1 << 20, 1 << 27};

static void shows_the_same(wf_program *a, wf_program *b, int64_t n, wf_view view)
{
    char *first, *second;
    size_t first_length, second_length;
    MUST(wf_show(a, &n, 1, view, &first, &first_length));
    MUST(wf_show(b, &n, 1, view, &second, &second_length));
    CHECKF(first_length && first_length == second_length && memcmp(first, second, first_length) == 0,
           "view %d at n = %d", view, (int)n);
    wf_free(first);
    wf_free(second);
}

/* A file holds the plan at each variant's typical dims, and the default dims are those of one. */
static void keeps_the_plan(wf_program *p, wf_program *imported)
{
    char *own, *kept;
    MUST(wf_show(p, NULL, 0, WF_VIEW_PLAN, &own, NULL));
    MUST(wf_show(imported, NULL, 0, WF_VIEW_PLAN, &kept, NULL));
    CHECK(strstr(own, "launch 1") && strstr(kept, own));
    wf_free(own);
    wf_free(kept);
}

/* Writes the program in today's version and reads it back. Gives how often its first code object is in the
 * file. */
static int survives_export(wf_program *p)
{
    wf_program *again;
    void *bytes;
    char *code;
    size_t length, code_length;
    MUST(wf_export(p, NULL, 0, &bytes, &length));
    MUST(wf_import(bytes, length, NULL, &again));
    const wf_view views[] = {WF_VIEW_TRACE, WF_VIEW_STATS, WF_VIEW_CODE};
    for (size_t i = 0; i < WF_COUNT(one_of_each); i++)
        for (size_t k = 0; k < WF_COUNT(views); k++)
            shows_the_same(p, again, one_of_each[i], views[k]);
    keeps_the_plan(p, again);
    MUST(wf_show(p, one_of_each, 1, WF_VIEW_CODE, &code, &code_length));
    int copies = 0;
    for (char *at = bytes; (at = memmem(at, (char *)bytes + length - at, code, code_length)); at++)
        copies++;
    wf_free(code);
    wf_free(bytes);
    wf_program_free(again);
    return copies;
}

static void is_read_whole(const void *bytes, size_t length, const char *chip)
{
    wf_program *p;
    MUST(wf_import(bytes, length, chip, &p));
    CHECK_EQ(survives_export(p), 1);
    wf_program_free(p);
}

/* With WF_BATCH_INVARIANT, the classes of batch differ in nothing. The count of compute units is kept too. */
static void equal_code_is_held_once(void)
{
    const char *text = "dim n = 8\nx = input f32[n, 64]\noutput y = softmax(x)\n";
    wf_compile_options options = {.size = sizeof options, .flags = WF_BATCH_INVARIANT, .compute_units = 228};
    wf_trace *t;
    wf_program *p;
    char *tiny, *middle;
    size_t tiny_length, middle_length;
    MUST(wf_trace_parse(text, strlen(text), "test", &t));
    MUST(wf_compile(t, &options, &p));
    MUST(wf_show(p, &one_of_each[0], 1, WF_VIEW_CODE, &tiny, &tiny_length));
    MUST(wf_show(p, &one_of_each[1], 1, WF_VIEW_CODE, &middle, &middle_length));
    CHECK(tiny_length == middle_length && memcmp(tiny, middle, tiny_length) == 0);
    CHECK_EQ(survives_export(p), 1);
    wf_free(tiny);
    wf_free(middle);
    wf_program_free(p);
    wf_trace_free(t);
}

/* Each file is `jitdump --export` of SCALE_ROWS for the three chips, by the release that brought its version.
 */
static void every_version_still_runs(void)
{
    for (int version = 1; version <= WF_FORMAT_VERSION; version++) {
        char path[PATH_MAX];
        void *bytes;
        size_t length;
        (void)snprintf(path, sizeof path, WF_SOURCE_DIR "/tests/runtime/version%d.wfp", version);
        if (!OK(wf_read_file(path, SIZE_MAX, &bytes, &length)))
            continue;
        runs_everywhere(bytes, length);
        for (size_t i = 0; i < WF_COUNT(chips); i++)
            is_read_whole(bytes, length, chips[i]);
        free(bytes);
    }
}

/* With its checksum put right, a changed file is refused or is safe to look at. */
static void survives_forgery(char *bytes, size_t length)
{
    wf_program *p;
    wf_program_info *info = NULL;
    char *text = NULL;
    wf_file_seal(bytes, length);
    wf_status status = wf_import(bytes, length, NULL, &p);
    CHECK(status == WF_OK || status == WF_ERR_FORMAT || status == WF_ERR_UNSUPPORTED);
    if (status == WF_OK && wf_inspect(p, NULL, 0, &info) == WF_OK)
        OK(wf_show(p, NULL, 0, WF_VIEW_STATS, &text, NULL));
    wf_free(text);
    wf_free(info);
    wf_program_free(p);
}

static void damage_is_found(void)
{
    wf_program *p = compile(ADD_ONE, "gfx942", 0), *imported;
    void *file;
    size_t length;
    MUST(wf_export(p, NULL, 0, &file, &length));
    char *copy = malloc(length);
    for (size_t at = 0; at < length; at++) {
        CHECK_EQ(wf_import(file, at, NULL, &imported), WF_ERR_FORMAT);
        memcpy(copy, file, length);
        survives_forgery(copy, at);
        memcpy(copy, file, length);
        copy[at] ^= (char)(1 << at % 8);
        CHECK_EQ(wf_import(copy, length, NULL, &imported), WF_ERR_FORMAT);
        survives_forgery(copy, length);
    }
    memcpy(copy, file, length);
    copy[8] = 99;
    REFUSED(wf_import(copy, length, NULL, &imported), WF_ERR_FORMAT, "format version 99");
    REFUSED(wf_import(ADD_ONE, strlen(ADD_ONE), NULL, &imported), WF_ERR_FORMAT, "not a wavefuse program");
    free(copy);
    wf_free(file);
    wf_program_free(p);
}

int main(void)
{
    use_empty_cache();
    one_file_serves_three_chips();
    every_version_still_runs();
    equal_code_is_held_once();
    damage_is_found();
    return check_status();
}
