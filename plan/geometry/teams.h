/* teams.h: what rows.c and columns.c share. */
#ifndef WF_PLAN_GEOMETRY_TEAMS_H
#define WF_PLAN_GEOMETRY_TEAMS_H

#include "plan/geometry/kinds.h"

/* A plan with reductions, in numbers. Its profile runs along the reduced axis first, and then across. */
typedef struct {
    wf_profile profile;
    int64_t rows, length;
    int work;               /* steps along the row */
    int reductions, online; /* all, and the sums of an online softmax */
    int bytes;              /* that are loaded for each element */
    double row_bytes;       /* that a row takes in the cache */
    double instructions;    /* for each element */
    int live;               /* registers for each element, from one pass to the next */
    int widest;             /* the bytes that the widest reduction takes in LDS */
    int streamed_passes;
    const uint32_t *passes_of; /* for each step, a bit for each streamed pass that needs it */
    bool has_storing_pass;
    bool across, along;  /* some access has its neighbours across the rows, or along them */
    bool fits_registers; /* such a geometry has been offered, and the work is too light to be worth a split */
} wf_workload;

wf_workload wf_measure(wf_schedule *s, const wf_plan *plan);

/* Whether a chunk across the rows has neighbours in memory, or shares an operand. */
bool wf_suits_columns(const wf_workload *w);

/* How one launch of a geometry lays its teams out. */
typedef struct {
    const wf_geometry *g;
    const wf_team_geometry *team;
    int pass;
    wf_sweep sweep;
    double chunks;      /* along the reduced axis */
    double tail_pieces; /* single elements that a thread takes after its chunks */
    double rows_per_team;
    int lds_bytes;
    double shared_sectors; /* the share of stores along the row that leave a sector to another workgroup */
    double shared_by;      /* if not 0, so many teams load row-invariant operands once */
    double combine_instructions, combine_barriers; /* for one reduction, and for one pass */
} wf_team_layout;

wf_demand wf_team_demand(const wf_workload *w, const wf_team_layout *t);
/* Of all the geometry's launches. */
double wf_team_score(const wf_workload *w, wf_team_layout t);

/* At most `splits`, and no more than it takes to give each as many rounds. */
int wf_even_splits(const wf_team_geometry *team, int64_t chunks, int64_t splits);
/* Offers a streamed geometry whole, and split so as to give each compute unit 1, 2, 4 and more workgroups. */
void wf_offer_splits(const wf_workload *w, wf_geometry *g, const wf_team_geometry *team, int64_t chunks,
                     void (*offer)(const wf_workload *, const wf_geometry *, wf_contest *),
                     wf_contest *contest);
/* Fills in what follows from the rest of the geometry. */
void wf_finish_teams(wf_planner *p, wf_plan *plan, wf_team_geometry *team, wf_size chunks);

void wf_explain_teams(const wf_schedule *s, const wf_plan *plan, const wf_team_geometry *team,
                      const char *line, wf_text *text);
void wf_print_teams(const wf_schedule *s, const wf_team_geometry *team, wf_text *text);

#endif
