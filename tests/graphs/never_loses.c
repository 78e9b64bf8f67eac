/* Fusing never loses: by the model, no program is much slower fused than unfused, and none takes much more
 * workspace. This only plans, so it takes the whole suite and many random graphs in seconds. */
#include "plan/plan.h"
#include "tests/check.h"
#include "tests/dags.h"
#include "tests/graphs/graphs.h"

#include <glob.h>

enum { RANDOM_GRAPHS = 2000 };
static const double MOST_TIME = 1.1, MOST_WORKSPACE = 1.5;

typedef struct {
    wf_status status;
    double seconds, workspace;
} figures;

static figures plan(const wf_dag *dag, const wf_target *target, uint32_t flags)
{
    jmp_buf out_of_memory;
    wf_arena arena = {.on_failure = &out_of_memory};
    if (setjmp(out_of_memory))
        abort();
    int64_t dims[WF_MAX_DIMS];
    for (uint32_t i = 0; i < dag->dims.count; i++)
        dims[i] = dag->dims.at[i].default_value;
    wf_request request = {.target = target, .flags = flags, .typical_dims = dims};
    wf_schedule s;
    wf_schedule_init(&s, dag, &request, &arena);
    figures f = {.status = wf_plan_dag(&s)};
    f.seconds = s.seconds;
    f.workspace = (double)wf_size_at(s.ix.sizes, s.workspace_bytes, dims);
    wf_arena_free(&arena);
    return f;
}

/* Most of these graphs are small. On a chip of two units, their work counts for more than their launches. */
static void compare(const char *name, const char *text, size_t chip, bool small_chip)
{
    wf_dag *dag = dag_from_text(text);
    const wf_target *target = &wf_targets[chip % wf_target_count];
    if (!CHECKF(dag, "%s: %s", name, wf_last_error()))
        return;
    CHECK_EQ(wf_resize_target(&target, small_chip ? 2 : 0), WF_OK);
    figures fused = plan(dag, target, 0), unfused = plan(dag, target, WF_UNFUSED);
    CHECKF(fused.status == unfused.status && (!fused.status || fused.status == WF_ERR_UNSUPPORTED), "%s: %s",
           name, wf_last_error());
    CHECKF(fused.seconds <= MOST_TIME * unfused.seconds, "%s on %s/%d: %.3g s fused, %.3g unfused", name,
           target->name, target->compute_units, fused.seconds, unfused.seconds);
    CHECKF(fused.workspace <= MOST_WORKSPACE * unfused.workspace,
           "%s on %s/%d: %.0f bytes fused, %.0f unfused", name, target->name, target->compute_units,
           fused.workspace, unfused.workspace);
    wf_dag_free(dag);
}

static void compare_files(const char *pattern)
{
    glob_t found;
    CHECK_EQ(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *text = NULL;
        size_t room = 0;
        FILE *file = or_die(fopen(found.gl_pathv[i], "r"));
        CHECK(getdelim(&text, &room, '\0', file) > 0);
        for (size_t chip = 0; chip < 2 * wf_target_count; chip++)
            compare(found.gl_pathv[i], text, chip / 2, chip % 2);
        free(text);
        fclose(file);
    }
    globfree(&found);
}

int main(void)
{
    compare_files(WF_SOURCE_DIR "/tests/traces/*/*.trace");
    compare_files(WF_SOURCE_DIR "/examples/flashinfer/*.trace");
    for (uint64_t i = 0; i < RANDOM_GRAPHS; i++) {
        char name[32];
        uint64_t seed = i < RANDOM_GRAPHS * 3 / 4 ? i : FIRST_LARGE_SEED + i;
        char *text = generate_graph(seed);
        snprintf(name, sizeof name, "seed %llu", (unsigned long long)seed);
        compare(name, text, i / 2, i % 2);
        free(text);
    }
    return check_status();
}
