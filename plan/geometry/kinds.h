/* kinds.h: what each kind of geometry supplies, and what their files share. */
#ifndef WF_PLAN_GEOMETRY_KINDS_H
#define WF_PLAN_GEOMETRY_KINDS_H

#include "plan/planner.h"
#include "plan/profile.h"

#include <inttypes.h>

/* Keeps the best geometries that it is offered. */
typedef struct wf_contest wf_contest;
void wf_offer(wf_contest *contest, const wf_geometry *g, double score);

/* propose: offers geometries, with sizes at the typical dims. It may use the plan's own as a draft.
 * finish: makes the plan's geometry, which is one of those, right for all dims, and adds its facts.
 * demand: see wf_plan_demand. explain: the work of a thread in words. print: every field. */
#define WF_GEOMETRY_FUNCTIONS(id, name, ...)                                                              \
    void wf_propose_##name(wf_planner *p, wf_plan *plan, wf_contest *contest);                            \
    void wf_finish_##name(wf_planner *p, wf_plan *plan);                                                  \
    wf_demand wf_##name##_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step); \
    void wf_explain_##name(const wf_schedule *s, const wf_plan *plan, wf_text *text);                     \
    void wf_print_##name##_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text);
WF_GEOMETRIES(WF_GEOMETRY_FUNCTIONS)

typedef struct {
    const char *name, *public_name, *kernel_stem;
    wf_plan_form form;
    void (*propose)(wf_planner *p, wf_plan *plan, wf_contest *contest);
    void (*finish)(wf_planner *p, wf_plan *plan);
    wf_demand (*demand)(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step);
    void (*explain)(const wf_schedule *s, const wf_plan *plan, wf_text *text);
    void (*print)(const wf_schedule *s, const wf_geometry *g, wf_text *text);
} wf_geometry_row;

extern const wf_geometry_row wf_geometries[WF_GEOMETRY_COUNT];

void wf_print_field(const wf_schedule *s, const char *name, wf_size value, wf_text *text);
/* In a print function: the field of `owner`, by its own name. */
#define WF_PRINT_FIELD(owner, field) wf_print_field(s, #field, (owner).field, text)

static inline const char *wf_plural(int64_t count) { return count == 1 ? "" : "s"; }

enum {
    WF_MAX_BLOCK = 1024,
    WF_MIN_BLOCK = 64,
    WF_LIVE_REGISTERS = 64 /* that a thread may hold from pass to pass: half of a full block's share */
};

/* Clears the plan's geometry, and gives it as a draft of this kind. */
wf_geometry *wf_draft(wf_plan *plan, wf_geometry_kind kind);
/* The blocks to try for threads that need no barrier are the first, and its doubles up to the last. */
int wf_first_block(const wf_plan *plan);
int wf_last_block(const wf_target *target, const wf_plan *plan);
/* The factor on the score of a chunk that is shorter than it could be. The model counts no cost of narrow
 * accesses that only many workgroups at once would show, so they must win clearly. */
double wf_narrowness(int vector, int natural);
/* Data that is touched once, in a launch too large for the cache, should not displace what is reused. */
void wf_mark_streaming(wf_planner *p, wf_plan *plan);
/* Elements per chunk that make every access along `variable` 16 bytes, registers and code size allowing. */
int wf_natural_vector(const wf_plan *plan, int variable);

/* ---- map.c ---- */

/* Whether the atom is an axis that tiles the whole space, and then which, with its extent spelt out. */
bool wf_whole_axis(wf_planner *p, const wf_plan *plan, const wf_atom *atom, wf_axis *axis);
/* The number of equal parts that a concat cuts `parted` into; 1 if there is none. */
int wf_concat_parts(wf_planner *p, const wf_plan *plan, wf_axis *parted);
/* The shortest run of the space after which some index jumps, among those that `vector` does not divide. */
wf_size wf_shortest_run(wf_planner *p, const wf_plan *plan, int vector);

/* ---- ordered.c ---- */

/* The memory of a plan with reductions, and its steps so many times for each element. */
wf_demand wf_demand_of_one_sweep(wf_schedule *s, const wf_plan *plan, int times);

/* ---- call.c ---- */

/* Gives the plan the geometry that its intrinsic asks for; false if the chip cannot have that. */
bool wf_ask_call_geometry(wf_planner *p, wf_plan *plan);

#endif
