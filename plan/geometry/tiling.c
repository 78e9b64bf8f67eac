/* tiling.c: what each tiling of a product would cost, and the search for the cheapest. */
#include "plan/geometry/tiling.h"

#include <math.h>
#include <string.h>

enum {
    MOST_REGISTERS = 256,
    MOST_SUM_REGISTERS = 128,
    SPARE_REGISTERS = 24, /* for addresses and the like */
    MOST_FRAGMENTS = 8,
    MOST_WAVES = 8,
    LEAST_UNITS = 4,
    MOST_UNITS = 128,
    MOST_SPLITS = 256,
    MOST_GROUPS_PER_UNIT = 8,         /* beyond this, splitting further fills nothing */
    MOST_STAGING_INSTRUCTIONS = 3072, /* of one thread in one round, which bounds the time to compile */
    LOOP_INSTRUCTIONS = 16,
    BYTES_PER_JUMP = 32, /* that memory could have moved while it finds the next run of a tile */
    LDS_BYTES_PER_CYCLE = 128,
    LDS_SLOTS = 8 /* units that LDS serves at once */
};

/* Experts get uneven shares of the rows. */
static const double BUSY_EXPERT = 1.25;
/* The model cannot tell near times apart. Half the instructions, or half the traffic, is worth a tenth more.
 */
static const double THRIFT = 0.14;
/* Nor is it sure that some of the units can draw the whole bandwidth. Leaving others idle costs up to this.
 */
static const double IDLE_UNITS = 1.5;
/* The registers that a plan may count on shrink by this each time that its kernel spills. */
static const double AFTER_SPILL = 0.75;

static int waves_of(const wf_tiling *t) { return t->waves[WF_ROWS] * t->waves[WF_COLUMNS] * t->depth_waves; }
static int sum_bytes(const wf_tiling *t) { return wf_dtypes[wf_sum_type(wf_instruction_of(t)->dtype)].bytes; }

int wf_tiling_block(const wf_tiling *t) { return waves_of(t) * wf_instruction_of(t)->layout->lanes; }

int wf_round_depth(const wf_tiling *t)
{
    return t->units * WF_UNIT_BYTES / wf_dtypes[wf_instruction_of(t)->dtype].bytes;
}

int wf_lines_across(const wf_tiling *t, int side, const wf_element_work *operand)
{
    int lines = wf_tile_lines(t, side);
    int64_t most = wf_max(1, wf_min(lines * t->units / wf_tiling_block(t), lines / LDS_SLOTS));
    return (int)wf_min((int64_t)operand->across, most);
}

int wf_operand_lds(const wf_tiling *t, int products)
{
    return (wf_tile_lines(t, WF_ROWS) + products * wf_tile_lines(t, WF_COLUMNS)) * t->units * WF_UNIT_BYTES;
}

int wf_result_lds(const wf_tiling *t, int products)
{
    return wf_tile_lines(t, WF_ROWS) / t->fragments[WF_ROWS] * t->depth_waves * products *
           wf_tile_lines(t, WF_COLUMNS) * sum_bytes(t);
}

/* ---- Costs ---- */

/* What the workgroup does in one round to bring its operands into LDS. */
typedef struct {
    double bytes, requests;
    double registers, instructions; /* of one thread */
} staging;

static staging staging_of(const wf_target *target, const wf_tiling *t, const wf_product_work *w)
{
    enum { PER_UNIT = 3, TO_TURN = 4 }; /* a load, a wait and a write; and more where it runs across */
    staging s = {0};
    for (int i = 0; i <= (int)w->products; i++) {
        const wf_element_work *operand = &w->operands[i];
        int side = i ? WF_COLUMNS : WF_ROWS, across = wf_lines_across(t, side, operand);
        double lines = wf_tile_lines(t, side), depth = wf_round_depth(t);
        double units = ceil(lines * t->units / wf_tiling_block(t)), elements = units * depth / t->units;
        double loads = across ? elements / across : ceil(elements * operand->bytes / WF_UNIT_BYTES);
        double live = fmin(lines, w->lines[side] * (!i && w->experts ? w->batch / w->matrices : 1));
        double addresses = across ? loads + across : ceil(lines * LDS_SLOTS / wf_tiling_block(t));
        s.bytes += live * depth * operand->bytes;
        s.requests +=
            (across ? depth : live) * ceil((across ? live : depth) * operand->bytes / target->line_bytes);
        s.registers += fmax(elements * operand->bytes / 4, loads) + addresses;
        s.instructions +=
            units * (PER_UNIT + (across ? TO_TURN : 0)) + loads + elements * operand->instructions;
    }
    return s;
}

static double row_tiles(const wf_tiling *t, const wf_product_work *w)
{
    if (!w->experts)
        return w->batch * ceil(w->lines[WF_ROWS] / wf_tile_lines(t, WF_ROWS));
    double share = BUSY_EXPERT * w->batch * w->lines[WF_ROWS] / w->matrices;
    return w->matrices * ceil(share / wf_tile_lines(t, WF_ROWS));
}

static double results_of(const wf_product_work *w)
{
    return w->batch * w->lines[WF_ROWS] * w->lines[WF_COLUMNS];
}

static wf_demand multiplying(const wf_target *target, const wf_tiling *t, const wf_product_work *w)
{
    enum { PER_RESULT = 4, SLOW_F64 = 16 };
    const wf_matrix_instruction *in = wf_instruction_of(t);
    staging s = staging_of(target, t, w);
    double waves = waves_of(t), lanes = in->layout->lanes, columns = w->products * t->fragments[WF_COLUMNS];
    double groups = row_tiles(t, w) * ceil(w->lines[WF_COLUMNS] / wf_tile_lines(t, WF_COLUMNS)) * t->splits;
    double rounds = ceil(ceil(w->depth / wf_round_depth(t)) / t->splits);
    double slices = (double)t->units / wf_slice_units(in) / t->depth_waves; /* of one wave in one round */
    double reads = slices * (t->fragments[WF_ROWS] + columns) * wf_units_read(in);
    double products = slices * t->fragments[WF_ROWS] * columns * wf_slice_parts(in);
    double issues = products * (in->dtype == WF_F64 && !target->fast_f64 ? SLOW_F64 : 1);
    double sums = t->fragments[WF_ROWS] * columns * wf_lane_sums(in); /* of one thread */
    double stored = t->splits > 1 ? t->splits * w->products * sum_bytes(t) : w->result.bytes;
    double epilogue = sums * (PER_RESULT + (t->splits > 1 ? 0 : w->result.instructions / t->depth_waves));
    int lds = wf_operand_lds(t, (int)w->products);

    wf_demand d = {.groups = groups, .block = wf_tiling_block(t), .round_trips = rounds + 1};
    d.memory_bytes = results_of(w) * stored + w->batch * w->lines[WF_ROWS] * w->depth * w->operands[0].bytes;
    for (int i = 1; i <= (int)w->products; i++) {
        double run = w->operands[i].across ? wf_tile_lines(t, WF_COLUMNS) : wf_round_depth(t);
        d.memory_bytes +=
            w->matrices * w->lines[WF_COLUMNS] * w->depth * (w->operands[i].bytes + BYTES_PER_JUMP / run);
    }
    d.cache_bytes = groups * rounds * fmax(s.bytes, 1) + results_of(w) * stored;
    d.requests = groups * rounds * s.requests;
    d.instructions =
        groups * waves * (rounds * (issues + reads + s.instructions + LOOP_INSTRUCTIONS) + epilogue);
    d.matrix_cycles = groups * waves * rounds * products * in->cycles;
    d.lds_cycles =
        groups / LDS_BYTES_PER_CYCLE *
        (rounds * (lds + waves * lanes * reads * WF_UNIT_BYTES) + 2 * waves * lanes * sums * sum_bytes(t));
    d.barriers = 2 * (rounds + 1);
    d.lds_bytes = (int)wf_max(lds, wf_result_lds(t, (int)w->products));
    d.registers = (int)(sums * sum_bytes(t) / 4 + s.registers + SPARE_REGISTERS +
                        (columns + 1) * wf_units_read(in) * 4);
    return d;
}

/* The launch that adds up the splits, or the one that sorts rows by their experts. */
static wf_demand helping(const wf_target *target, const wf_tiling *t, const wf_product_work *w)
{
    enum { REGISTERS = 64, SPLITS_AT_ONCE = 8, PER_PICK = 30 };
    wf_demand d = {.block = wf_tiling_block(t), .registers = REGISTERS};
    if (w->experts) {
        d.groups = w->experts + 1;
        d.round_trips = 2 * ceil(w->batch / d.block);
        d.instructions = d.groups * w->batch * PER_PICK / target->wave_size;
        return d;
    }
    d.groups = ceil(results_of(w) * sum_bytes(t) / WF_UNIT_BYTES / d.block);
    d.memory_bytes = d.cache_bytes =
        results_of(w) * (t->splits * w->products * sum_bytes(t) + w->result.bytes);
    d.instructions = results_of(w) * (t->splits * w->products + w->result.instructions) / target->wave_size;
    d.round_trips = ceil((double)t->splits / SPLITS_AT_ONCE);
    return d;
}

wf_demand wf_tiling_demand(const wf_target *target, const wf_tiling *t, const wf_product_work *w, int pass)
{
    return (w->experts ? pass == 1 : pass == 0) ? multiplying(target, t, w) : helping(target, t, w);
}

/* ---- The search ---- */

typedef struct {
    const wf_target *target;
    const wf_choices *choices;
    const wf_product_work *work;
    int count, products;
    double lines[WF_SIDES]; /* the most that a tile could use */
    int found;
    struct {
        wf_tiling tiling;
        double seconds;
    } best[WF_TUNINGS + 1];
} search;

static wf_demand stage_demand(const search *s, const wf_tiling *t, int pass)
{
    wf_demand all = wf_tiling_demand(s->target, t, s->work, pass);
    for (int i = 1; i < s->count; i++) {
        wf_demand d = wf_tiling_demand(s->target, t, &s->work[i], pass);
        all.memory_bytes += d.memory_bytes;
        all.cache_bytes += d.cache_bytes;
        all.requests += d.requests;
        all.instructions += d.instructions;
        all.matrix_cycles += d.matrix_cycles;
        all.lds_cycles += d.lds_cycles;
        all.groups += d.groups;
        all.registers = (int)wf_max(all.registers, d.registers);
        all.lds_bytes = (int)wf_max(all.lds_bytes, d.lds_bytes);
    }
    return all;
}

/* A tiling with too many registers or too much code is taken only if all have. */
static double penalty(const search *s, const wf_tiling *t, int registers)
{
    enum { STEEP = 1000 };
    double waves_per_simd = ceil((double)waves_of(t) / s->target->simds);
    double allowed = fmin(MOST_REGISTERS, s->target->registers / waves_per_simd);
    double excess =
        registers / (s->choices->spills ? allowed * pow(AFTER_SPILL, s->choices->spills) : allowed);
    for (int i = 0; i < s->count; i++)
        excess = fmax(excess, staging_of(s->target, t, &s->work[i]).instructions / MOST_STAGING_INSTRUCTIONS);
    return excess > 1 ? STEEP * pow(excess, 4) : 1;
}

static bool same_tile(const wf_tiling *a, const wf_tiling *b)
{
    return wf_tile_lines(a, WF_ROWS) == wf_tile_lines(b, WF_ROWS) &&
           wf_tile_lines(a, WF_COLUMNS) == wf_tile_lines(b, WF_COLUMNS) && a->splits == b->splits;
}

/* Keeps the best few in order, each with a tile of its own, for autotuning to time. */
static void rank(search *s, const wf_tiling *t, double seconds)
{
    int at = 0;
    while (at < s->found && !same_tile(&s->best[at].tiling, t))
        at++;
    if (at < s->found && s->best[at].seconds <= seconds)
        return;
    s->found += at == s->found && at < WF_TUNINGS;
    for (; at > 0 && s->best[at - 1].seconds > seconds; at--)
        s->best[at] = s->best[at - 1];
    s->best[at].tiling = *t;
    s->best[at].seconds = seconds;
}

static void try_splits(search *s, wf_tiling t)
{
    bool may_split = !s->choices->batch_invariant && !s->work->experts;
    for (t.splits = 1; t.splits <= MOST_SPLITS; t.splits *= 2) {
        wf_demand d = stage_demand(s, &t, s->work->experts != 0);
        double seconds = wf_estimate_demand(s->target, &d).seconds * penalty(s, &t, d.registers);
        if (t.splits > 1) {
            wf_demand adding = stage_demand(s, &t, 1);
            seconds += wf_estimate_demand(s->target, &adding).seconds;
        }
        seconds *= fmin(IDLE_UNITS, fmax(1, s->target->compute_units / d.groups));
        rank(s, &t, seconds * pow(d.instructions * d.cache_bytes, THRIFT));
        if (!may_split || d.groups * 2 > MOST_GROUPS_PER_UNIT * s->target->compute_units ||
            4.0 * t.splits * wf_round_depth(&t) > s->work->depth)
            break;
    }
}

static void try_depths(search *s, wf_tiling t)
{
    int slice = wf_slice_units(wf_instruction_of(&t)), lds = s->target->lds_per_group;
    /* Waves share k only where they have few rows to share. */
    int most = s->choices->batch_invariant || t.waves[WF_ROWS] > 1 ? 1 : MOST_WAVES;
    for (t.depth_waves = 1; t.depth_waves <= most && waves_of(&t) <= MOST_WAVES; t.depth_waves *= 2)
        for (t.units = (int)wf_max(LEAST_UNITS, (int64_t)slice * t.depth_waves);
             t.units <= MOST_UNITS && wf_operand_lds(&t, s->products) <= lds &&
             wf_result_lds(&t, s->products) <= lds;
             t.units *= 2) {
            try_splits(s, t);
            if (wf_round_depth(&t) >= s->work->depth)
                break;
        }
}

/* Tries every way to cover one side with waves and fragments, and goes on to the next. */
static void try_side(search *s, wf_tiling t, int side)
{
    const wf_matrix_instruction *in = wf_instruction_of(&t);
    if (side == WF_SIDES) {
        int sums = t.fragments[WF_ROWS] * t.fragments[WF_COLUMNS] * s->products * wf_lane_sums(in);
        if (sums * sum_bytes(&t) / 4 <= MOST_SUM_REGISTERS)
            try_depths(s, t);
        return;
    }
    double most = fmax(2 * s->lines[side] - 1, in->layout->lines[side]);
    for (t.waves[side] = 1; t.waves[WF_ROWS] * t.waves[WF_COLUMNS] <= MOST_WAVES; t.waves[side] *= 2)
        for (t.fragments[side] = 1; t.fragments[side] <= MOST_FRAGMENTS && wf_tile_lines(&t, side) <= most;
             t.fragments[side] *= 2)
            try_side(s, t, side + 1);
}

static void try_instructions(search *s, wf_dtype dtype)
{
    for (int i = 0; i < wf_matrix_instruction_count && !(s->found && s->choices->batch_invariant); i++)
        if (wf_matrix_instructions[i].dtype == dtype &&
            wf_has_instruction(s->target, &wf_matrix_instructions[i]))
            try_side(s, (wf_tiling){.instruction = i, .waves = {1, 1}}, WF_ROWS);
}

static wf_tiling best_tiling(search *s, wf_dtype dtype)
{
    for (const wf_product_work *w = s->work; w < s->work + s->count; w++) {
        s->products = (int)fmax(s->products, w->products);
        s->lines[WF_ROWS] = w->lines[WF_ROWS] * (w->experts ? BUSY_EXPERT * w->batch / w->matrices : 1);
        s->lines[WF_COLUMNS] = fmax(s->lines[WF_COLUMNS], w->lines[WF_COLUMNS]);
    }
    try_instructions(s, dtype);
    if (!s->found) /* fp8, all of which bf16 holds */
        try_instructions(s, WF_BF16);
    int tuning = s->choices->tuning;
    return s->best[tuning < s->found ? tuning : 0].tiling;
}

/* A model's layers ask the same again and again. */
wf_tiling wf_choose_tiling(wf_planner *p, const wf_choices *choices, wf_dtype dtype,
                           const wf_product_work *work, int count)
{
    struct {
        int64_t dtype, spills;
        wf_product_work work[WF_STAGE_PRODUCTS];
    } key = {.dtype = dtype, .spills = choices->spills};
    memcpy(key.work, work, (size_t)count * sizeof *work);
    wf_tiling *known = wf_table_at(&p->tilings, &key, sizeof key, sizeof *known);
    if (!known->splits)
        *known = best_tiling(
            &(search){.target = p->request->target, .choices = choices, .work = work, .count = count}, dtype);
    return *known;
}
