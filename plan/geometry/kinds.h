/* kinds.h: what each kind of geometry supplies, and what their files share. */
#ifndef WF_PLAN_GEOMETRY_KINDS_H
#define WF_PLAN_GEOMETRY_KINDS_H

#include "plan/planner.h"

#include <inttypes.h>

/* choose: fills the plan's geometry, or gives false if another kind suits the plan better.
 * explain: the work of a thread in words, at the typical dims. print: every field. */
#define WF_GEOMETRY_FUNCTIONS(id, name, ...)                                          \
    bool wf_choose_##name(wf_planner *p, wf_plan *plan);                              \
    void wf_explain_##name(const wf_schedule *s, const wf_plan *plan, wf_text *text); \
    void wf_print_##name##_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text);
WF_GEOMETRIES(WF_GEOMETRY_FUNCTIONS)

typedef struct {
    const char *name, *public_name, *kernel_stem;
    wf_plan_form form;
    bool (*choose)(wf_planner *p, wf_plan *plan);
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

/* Small workgroups until every compute unit has one, and then up to four waves. */
int wf_block_for(const wf_planner *p, const wf_plan *plan, int64_t threads);
/* The block of the plan's stage if an earlier plan has set it, and else `own`. */
int wf_block_in_stage(const wf_planner *p, const wf_plan *plan, int own);
/* Elements per chunk that make every access along `variable` 16 bytes, registers and code size allowing. */
int wf_natural_vector(const wf_plan *plan, int variable);

/* ---- map.c ---- */

/* Whether the atom is an axis that tiles the whole space, and then which, with its extent spelt out. */
bool wf_whole_axis(wf_planner *p, const wf_plan *plan, const wf_atom *atom, wf_axis *axis);
/* The number of equal parts that a concat cuts `parted` into; 1 if there is none. */
int wf_concat_parts(wf_planner *p, const wf_plan *plan, wf_axis *parted);
/* The shortest run of the space after which some index jumps, among those that `vector` does not divide. */
wf_size wf_shortest_run(wf_planner *p, const wf_plan *plan, int vector);

/* ---- teams.c ---- */

/* The numbers that the choice for a plan with reductions rests on. */
typedef struct {
    int64_t rows, length;
    int work; /* steps along the row */
    int reductions;
    int bytes;      /* that each element loads for itself */
    int live;       /* registers per element from one pass to the next */
    int64_t filled; /* threads that keep the chip busy */
    int in_flight;  /* bytes that each thread must ask for to keep memory busy across barriers */
} wf_workload;

wf_workload wf_measure(wf_planner *p, const wf_plan *plan);
int wf_threads_per_unit(const wf_target *target);
/* Splits each reduction over up to `splits` workgroups, and gives each its share of the rounds. */
void wf_share_rounds(wf_planner *p, wf_plan *plan, wf_team_geometry *team, wf_size positions, int64_t typical,
                     int64_t splits);
/* Fills in what follows from the rest of the geometry. */
void wf_finish_teams(wf_plan *plan, wf_team_geometry *team);
void wf_explain_teams(const wf_schedule *s, const wf_plan *plan, const wf_team_geometry *team,
                      const char *line, wf_text *text);
void wf_print_teams(const wf_schedule *s, const wf_team_geometry *team, wf_text *text);

#endif
