/* The verifier takes what the planner makes, and names the rule that a damaged schedule breaks. */
#include "plan/plan.h"
#include "tests/check.h"
#include "tests/dags.h"

/* Plan 0 loads x as step 0, reduces it as step 1, and stores the sums, which plan 1 loads as step 0. */
static const char trace[] = "x = input f32[300, 500]\noutput y = max(sum(x), axis=0)\n";

static void check_damage(const wf_dag *dag, int damage, const char *rule)
{
    jmp_buf out_of_memory;
    wf_arena arena = {.on_failure = &out_of_memory};
    if (setjmp(out_of_memory))
        abort();
    wf_request request = {0};
    wf_schedule s;
    CHECK_EQ(wf_find_target("gfx942", &request.target), WF_OK);
    wf_schedule_init(&s, dag, &request, &arena);
    CHECK_EQ(wf_plan_dag(&s), WF_OK);
    wf_plan *rows = s.plans.at[0];
    wf_step *steps = rows->steps.at;
    switch (damage) {
    case 0: steps[1].args[0] = 1; break;
    case 1: steps[1].guard = 0; break;
    case 2: steps[0].slot = rows->slots.count; break;
    case 3: steps[0].dtype = WF_F64; break;
    case 4: steps[0].index = wf_index_variable(&s.ix, WF_VAR_STEP + 1, 10); break;
    case 5: steps[2].slot = steps[0].slot; break;
    case 6: rows->steps.count--; break;
    case 7: rows->geometry.kind = WF_GEOMETRY_MAP; break;
    default: rows->geometry.splits = 2; break;
    }
    CHECK_EQ(wf_verify_schedule(&s), WF_ERR_COMPILE);
    CHECK_CONTAINS(wf_last_error(), rule);
    wf_arena_free(&arena);
}

int main(void)
{
    static const char *const rules[] = {
        "operands are earlier values", "a guard is an earlier bool",  "an index and a slot",
        "its dtype's compute type",    "only what is bound",          "only outputs and stored inputs",
        "a temporary is stored once",  "the geometry suits the form", "partial results"};
    wf_dag *dag = dag_from_text(trace);
    for (int i = 0; i < (int)WF_COUNT(rules); i++)
        check_damage(dag, i, rules[i]);
    wf_dag_free(dag);
    return check_status();
}
