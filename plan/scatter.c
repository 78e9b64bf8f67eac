/* scatter.c: rewrites an indexed store so that no two threads write one row.
 *
 * Of equal keys in a plain store the last wins. If there are few keys, the store looks for later ones itself.
 * Else an earlier launch turns the losers into -1, or, for a table too long for that, the keys are sorted. A
 * store that adds always sorts them, and the thread that has the first of equal keys sums their values in
 * order.
 */
#include "plan/scatter.h"
#include "plan/compose.h"

enum { BLOCK = 256, FIRST_GROUP = 32, RUNS_IN_GROUP = 4 };

static wf_size groups_for(const wf_intrinsic_call *call, wf_size count, int64_t each)
{
    return call->compute(call, WF_OP_FLOORDIV, call->compute(call, WF_OP_ADD, count, each - 1), each);
}

/* ---- The kernels' geometries ---- */

static int64_t longest_span(int lds_bytes) { return lds_bytes / (int)sizeof(int32_t); }

static void keep_last_geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *g)
{
    enum { WIDEST_BLOCK = 1024, AT_ONCE = 4 };
    wf_size count = call->operands[0].shape[0], rows = call->attribute;
    int64_t span = wf_min(longest_span(call->lds_bytes), rows), typical = call->typical(call, count);
    int block = (int)wf_min(WIDEST_BLOCK, wf_max(BLOCK, wf_ceil_pow2(typical / AT_ONCE)));
    *g = (wf_intrinsic_geometry){
        .entry = "keep_last",
        .groups = call->compute(call, WF_OP_MAXIMUM, groups_for(call, rows, span), 1),
        .block = block,
        .lds_bytes = (int)span * (int)sizeof(int32_t),
        .params = {[WF_KEEP_COUNT] = count,
                   [WF_KEEP_SPAN] = span,
                   [WF_KEEP_AT_ONCE] = wf_min(AT_ONCE, wf_ceil_div(wf_max(typical, 1), block))}};
}

static int64_t group_of_runs(int64_t run) { return run == 1 ? FIRST_GROUP : run * RUNS_IN_GROUP; }

static void merge_runs_geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *g)
{
    wf_size count = call->operands[0].shape[0];
    int64_t run = call->attribute;
    *g = (wf_intrinsic_geometry){.entry = "merge_runs",
                                 .groups = groups_for(call, count, BLOCK),
                                 .block = BLOCK,
                                 .params = {[WF_MERGE_COUNT] = count,
                                            [WF_MERGE_RUN] = run < 0 ? -run : run,
                                            [WF_MERGE_GROUP] = run < 0 ? 0 : group_of_runs(run)}};
}

static void sum_equals_geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *g)
{
    enum { WIDEST = 16 };
    const wf_tensor_type *values = &call->operands[2];
    int64_t most = WIDEST / wf_dtypes[values->dtype].bytes;
    int64_t vector = WF_SIZE_IS_DYNAMIC(values->shape[1]) ? 1 : wf_gcd(values->shape[1], most);
    wf_size chunks = call->compute(call, WF_OP_FLOORDIV, values->shape[1], vector);
    *g = (wf_intrinsic_geometry){
        .entry = "sum_equals",
        .groups = groups_for(call, call->compute(call, WF_OP_MUL, values->shape[0], chunks), BLOCK),
        .block = BLOCK,
        .params = {[WF_SUM_COUNT] = values->shape[0],
                   [WF_SUM_ROWS] = call->attribute,
                   [WF_SUM_CHUNKS] = chunks,
                   [WF_SUM_VECTOR] = vector}};
}

const wf_intrinsic wf_keep_last = {.name = "keep_last", .operand_count = 1, .geometry = keep_last_geometry};
const wf_intrinsic wf_merge_runs = {
    .name = "merge_runs", .operand_count = 2, .geometry = merge_runs_geometry};
const wf_intrinsic wf_sum_equals = {
    .name = "sum_equals", .operand_count = 3, .geometry = sum_equals_geometry};

/* The result has the type of the last operand, and as many rows. A width of 0 makes it flat. */
static wf_ref called(composer *x, const wf_intrinsic *kernel, const wf_ref *args, int64_t attribute,
                     wf_size width)
{
    wf_node node = {.op = WF_OP_CALL, .intrinsic = kernel, .number.i = attribute, .rank = width ? 2 : 1};
    wf_tensor_type *types = WF_NEW(x->p->arena, wf_tensor_type, (size_t)kernel->operand_count);
    for (int i = 0; i < kernel->operand_count; i++) {
        node.args[node.arity++] = args[i];
        types[i] = wf_type_of(node_of(x, args[i]));
        node.dtype = types[i].dtype;
    }
    node.shape = wf_arena_copy(x->p->arena, (wf_size[]){types->shape[0], width}, 2, sizeof(wf_size));
    wf_ref call = add(x, node);
    wf_prim(x->p, call)->operand_types = types;
    return call;
}

/* ---- Keys ---- */

static wf_size count_of(composer *x, wf_ref value) { return wf_prim(x->p, value)->elements; }
static wf_ref flat(composer *x, wf_ref value)
{
    return reshaped(x, value, 1, (wf_size[]){count_of(x, value)});
}

static bool counts_up(composer *x, wf_ref ref)
{
    const wf_node *node = node_of(x, ref);
    if (node->op == WF_OP_CAST && node->dtype == WF_I64)
        return counts_up(x, node->args[0]);
    return node->op == WF_OP_IOTA && node->shape[node->axis] == count_of(x, ref);
}

/* Whether the keys differ whatever the inputs are, as positions from some start do. */
static bool are_distinct(composer *x, wf_ref ref)
{
    enum { LARGEST_STEP = 1 << 16 };
    const wf_node *node = node_of(x, ref);
    if (count_of(x, ref) == 1 || counts_up(x, ref))
        return true;
    if (node->dtype != WF_I32 && node->dtype != WF_I64)
        return false;
    if (node->op == WF_OP_RESHAPE || node->op == WF_OP_PERMUTE || node->op == WF_OP_SLICE ||
        (node->op == WF_OP_CAST && node->dtype == WF_I64))
        return are_distinct(x, node->args[0]);
    if (node->op != WF_OP_ADD && node->op != WF_OP_SUB && node->op != WF_OP_MUL)
        return false;
    int varying = count_of(x, node->args[0]) == 1;
    const wf_node *other = node_of(x, node->args[!varying]);
    if (node->op != WF_OP_MUL)
        return count_of(x, node->args[!varying]) == 1 && are_distinct(x, node->args[varying]);
    return node->dtype == WF_I64 && other->op == WF_OP_CONSTANT && other->number.i > 0 &&
           other->number.i <= LARGEST_STEP && counts_up(x, node->args[varying]);
}

static bool has_long_count(composer *x, wf_ref keys)
{
    return wf_needs_index64(x->p, wf_size_mul(x->p->sizes, count_of(x, keys), sizeof(int64_t)));
}

/* Flat, and of a type that holds their places too. */
static wf_ref plain_keys(composer *x, wf_ref index)
{
    bool is_long = type_of(x, index) == WF_I64 || type_of(x, index) == WF_U32 || has_long_count(x, index);
    return flat(x, cast(x, index, is_long ? WF_I64 : WF_I32));
}

static wf_ref places_of(composer *x, wf_ref keys)
{
    return add(
        x,
        (wf_node){.op = WF_OP_IOTA, .dtype = type_of(x, keys), .rank = 1, .shape = node_of(x, keys)->shape});
}

/* `index` is flat. */
static wf_ref gathered(composer *x, wf_ref table, wf_ref index)
{
    wf_node node = view_of(x, WF_OP_GATHER, table);
    node.args[node.arity++] = index;
    return add_view(x, node);
}

/* The last merge takes however many runs there are, so the passes suit the typical count and are right for
 * any. */
static void sort_keys(composer *x, wf_ref *keys, wf_ref *places)
{
    wf_size count = count_of(x, *keys);
    int64_t typical = wf_typical(x->p->schedule, count);
    *places = places_of(x, *keys);
    for (int64_t run = 1, is_last = false; !is_last; run = group_of_runs(run)) {
        is_last = 2 * group_of_runs(run) >= typical;
        wf_ref pairs = called(x, &wf_merge_runs, (wf_ref[]){*keys, *places}, is_last ? -run : run, 2);
        *keys = flat(x, sliced(x, pairs, 1, 0, 1, 1));
        *places = flat(x, sliced(x, pairs, 1, 1, 1, 1));
    }
}

/* Of sorted keys, keeps the first of equals if `side` is -1, and the last if it is 1. The others become -1.
 */
static wf_ref keep_ends(composer *x, wf_ref keys, int side)
{
    wf_dtype type = type_of(x, keys);
    wf_ref marked = unary(x, WF_OP_NEG, binary(x, WF_OP_ADD, keys, constant(x, type, 1))); /* 0 is no row */
    wf_ref beside = binary(x, WF_OP_ADD, places_of(x, keys), constant(x, type, side));
    wf_ref is_end = binary(x, WF_OP_NE, gathered(x, marked, beside), marked);
    return ternary(x, WF_OP_WHERE, is_end, keys, constant(x, type, -1));
}

/* ---- Stores ---- */

/* What has been made of an index, for all the stores that share it. 0 is nothing. */
typedef struct {
    wf_ref last, sorted, places;
} prepared;

static prepared *prepare(composer *x, wf_ref index, wf_size rows, bool sorts)
{
    int64_t key[] = {index, sorts ? 0 : rows};
    prepared *made = wf_table_at(&x->indices, key, sizeof key, sizeof *made);
    wf_ref origin = x->origin;
    x->origin = wf_prim(x->p, index)->origin;
    if (sorts && !made->sorted) {
        made->sorted = plain_keys(x, index);
        sort_keys(x, &made->sorted, &made->places);
    } else if (!sorts && !made->last) {
        wf_ref kept = called(x, &wf_keep_last, (wf_ref[]){plain_keys(x, index)}, rows, 0);
        made->last = reshaped(x, kept, node_of(x, index)->rank, node_of(x, index)->shape);
    }
    x->origin = origin;
    return made;
}

/* Puts the store in the order of its keys, with one axis for them. */
static void store_sorted(composer *x, wf_node *store, const wf_tensor_type *table)
{
    prepared made = *prepare(x, store->args[1], table->shape[0], true);
    wf_node spread = view_of(x, WF_OP_EXPAND, store->args[0]);
    spread.rank = store->rank;
    spread.shape = store->shape;
    wf_size *shape = wf_arena_copy(x->p->arena, table->shape, (size_t)table->rank, sizeof *shape);
    shape[0] = count_of(x, made.sorted);
    wf_size width = wf_size_product(x->p->sizes, shape + 1, table->rank - 1);
    wf_ref values = reshaped(x, add_view(x, spread), 2, (wf_size[]){shape[0], width});
    bool adds = store->number.i == WF_ADDS_TO_ROWS;
    values =
        adds ? called(x, &wf_sum_equals, (wf_ref[]){made.sorted, made.places, values}, table->shape[0], width)
             : gathered(x, values, made.places);
    store->args[0] = reshaped(x, values, table->rank, shape);
    store->args[1] = keep_ends(x, made.sorted, adds ? -1 : 1);
    store->rank = (uint8_t)table->rank;
    store->shape = shape;
}

void wf_separate_equal_keys(composer *x, wf_node *store, const wf_tensor_type *table)
{
    /* The lanes that write a wide row share the search for its key. keep_last reads every key in each of its
     * workgroups, which beyond so many, and so many keys read in all, costs more than a sort. */
    enum { WIDE_ROW = 64, FEW_WIDE_ROWS = 256, FEW_ROWS = 32, MOST_SPANS = 128, MOST_READ = 1 << 22 };
    const wf_schedule *s = x->p->schedule;
    wf_ref index = store->args[1];
    if (count_of(x, index) == 0 || are_distinct(x, index))
        return;
    int64_t count = wf_typical(s, count_of(x, index));
    int64_t width = wf_typical(s, wf_size_product(x->p->sizes, table->shape + 1, table->rank - 1));
    int64_t spans =
        wf_ceil_div(wf_typical(s, table->shape[0]), longest_span(x->p->request->target->lds_per_group));
    bool adds = store->number.i == WF_ADDS_TO_ROWS;
    if (!adds && count <= (width >= WIDE_ROW ? FEW_WIDE_ROWS : FEW_ROWS))
        store->number.i = WF_SKIPS_REPEATED_ROWS;
    else if (!adds && !has_long_count(x, index) &&
             spans <= wf_max(MOST_SPANS, MOST_READ / wf_max(count, BLOCK)))
        store->args[1] = prepare(x, index, table->shape[0], false)->last;
    else
        store_sorted(x, store, table);
}
