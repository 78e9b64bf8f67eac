/* signature.c: what a launch needs of a DAG, including which dims make its batch and which its length.
 *
 * The length is the product of the dims of one reduced axis, and the batch that of the other dims that count
 * rows. A dim moves only one of the two, which bounds the variants that it can ask for. Any other dim, such
 * as the length of a table, stays at its default.
 */
#include "base/error.h"
#include "jit/attention.h"
#include "runtime/compile.h"

typedef struct {
    const wf_dag *dag;
    wf_arena *arena;
    wf_sizes *sizes;
} deriver;

/* ---- Traffic ---- */

static wf_size node_elements(deriver *d, const wf_node *node)
{
    return wf_size_product(d->sizes, node->shape, node->rank);
}

static wf_size distinct_elements(deriver *d, const wf_buffer *buffer, int first_axis)
{
    wf_size count = 1;
    for (int axis = first_axis; axis < buffer->type.rank; axis++) {
        wf_size size = buffer->type.shape[axis];
        count =
            wf_size_mul(d->sizes, count, buffer->strides[axis] == 0 ? wf_size_min(d->sizes, size, 1) : size);
    }
    return count;
}

/* Adds the rows that `index` picks, or with no index the whole buffer, up to the whole buffer. */
static void add_traffic(deriver *d, wf_size *total, uint32_t number, wf_ref index)
{
    const wf_buffer *buffer = &d->dag->buffers.at[number];
    wf_size whole = distinct_elements(d, buffer, 0);
    if (index == WF_NO_REF || *total == whole) {
        *total = whole;
        return;
    }
    wf_size rows = node_elements(d, &d->dag->nodes.at[index]);
    wf_size picked = wf_size_mul(d->sizes, rows, distinct_elements(d, buffer, 1));
    *total = wf_size_min(d->sizes, whole, wf_size_add(d->sizes, *total, picked));
}

static void add_read(deriver *d, wf_traffic *traffic, wf_ref value, wf_ref index)
{
    if (value == WF_NO_REF)
        return;
    const wf_node *node = &d->dag->nodes.at[value];
    while (wf_ops[node->op].kind == WF_CLASS_BYTES) { /* its users read its operand, row for row */
        index = node->rank > 1 ? index : WF_NO_REF;
        node = &d->dag->nodes.at[node->args[0]];
    }
    uint32_t buffer = node->op == WF_OP_STORED ? d->dag->results.at[node->step].buffer : node->decl;
    if (node->op == WF_OP_INPUT || node->op == WF_OP_STORED)
        add_traffic(d, &traffic[buffer].read, buffer, index);
}

/* What picks the rows that a node reads of this operand, or WF_NO_REF. */
static wf_ref index_into(const wf_node *node, int operand)
{
    if (node->op == WF_OP_ATTENTION && (operand == WF_K || operand == WF_V))
        return wf_attention_arg(node, WF_PAGES);
    return node->op == WF_OP_GATHER && operand == 0 ? node->args[1] : WF_NO_REF;
}

static wf_traffic *count_traffic(deriver *d)
{
    const wf_dag *dag = d->dag;
    wf_traffic *traffic = WF_NEW(d->arena, wf_traffic, dag->buffers.count);
    for (uint32_t i = 0; i < dag->nodes.count; i++) {
        const wf_node *node = &dag->nodes.at[i];
        for (int k = 0; k < node->arity && wf_ops[node->op].kind != WF_CLASS_BYTES; k++)
            if (k || node->op != WF_OP_STORED)
                add_read(d, traffic, node->args[k], index_into(node, k));
    }
    for (uint32_t i = 0; i < dag->results.count; i++) {
        const wf_result *result = &dag->results.at[i];
        add_read(d, traffic, result->value, WF_NO_REF);
        add_read(d, traffic, result->index, WF_NO_REF);
        add_traffic(d, &traffic[result->buffer].written, result->buffer, result->index);
    }
    return traffic;
}

/* ---- Batch and length ---- */

/* Bit masks of dims. */
typedef struct {
    const uint64_t *of_row;
    uint64_t rows, widths;
} dim_roles;

static uint64_t dims_in(const uint64_t *of_row, wf_size size)
{
    return WF_SIZE_IS_DYNAMIC(size) ? of_row[size - WF_SIZE_TOKEN] : 0;
}

static void note_shape(dim_roles *roles, const wf_size *shape, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        *(axis < rank - 1 ? &roles->rows : &roles->widths) |= dims_in(roles->of_row, shape[axis]);
}

/* Looks at the shapes that work is done over. Views and inputs are left out, as they may be tables. */
static dim_roles find_roles(deriver *d)
{
    const wf_dag *dag = d->dag;
    uint32_t count;
    const wf_size_row *rows = wf_sizes_rows(d->sizes, &count);
    uint64_t *of_row = WF_NEW(d->arena, uint64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const wf_size_row *row = &rows[i];
        of_row[i] = row->kind == WF_SIZE_DIM ? UINT64_C(1) << row->a
                                             : dims_in(of_row, row->a) | dims_in(of_row, row->b);
    }
    dim_roles roles = {.of_row = of_row};
    for (uint32_t i = 0; i < dag->nodes.count; i++) {
        const wf_node *node = &dag->nodes.at[i];
        wf_op_class kind = wf_ops[node->op].kind;
        if (kind == WF_CLASS_REDUCTION || wf_reads_rows(node->op))
            node = &dag->nodes.at[node->args[0]];
        if (kind != WF_CLASS_LEAF && kind != WF_CLASS_VIEW)
            note_shape(&roles, node->shape, node->rank);
    }
    for (uint32_t i = 0; i < dag->results.count; i++) {
        const wf_result *result = &dag->results.at[i];
        const wf_tensor_type *type = &dag->buffers.at[result->buffer].type;
        if (result->index == WF_NO_REF) {
            note_shape(&roles, type->shape, type->rank);
            continue;
        }
        const wf_node *index = &dag->nodes.at[result->index];
        for (int axis = 0; axis < index->rank; axis++)
            roles.rows |= dims_in(of_row, index->shape[axis]);
    }
    return roles;
}

/* The dims that a length is a multiple of. A sum such as past + n has none, and one dim stands for it: the
 * largest, among those that count no rows if there are any. */
static uint64_t dims_of_length(deriver *d, const dim_roles *roles, wf_size length, const int64_t *defaults)
{
    uint64_t all = dims_in(roles->of_row, length), factors = 0;
    uint64_t candidates = all & ~roles->rows ? all & ~roles->rows : all;
    int largest = -1;
    for (int i = 0; i < (int)d->dag->dims.count; i++) {
        if (all >> i & 1 && wf_size_divides(d->sizes, length, wf_size_dim(d->sizes, i), NULL))
            factors |= UINT64_C(1) << i;
        if (candidates >> i & 1 && (largest < 0 || defaults[i] > defaults[largest]))
            largest = i;
    }
    return factors || largest < 0 ? factors : UINT64_C(1) << largest;
}

/* What bounds the keys of an attention: the rows of k, or the list of pages. */
static wf_size keys_of(const deriver *d, const wf_node *node)
{
    const wf_node *nodes = d->dag->nodes.at;
    wf_ref pages = wf_attention_arg(node, WF_PAGES);
    return pages == WF_NO_REF ? wf_size_from_end(&nodes[node->args[WF_K]], 3) : nodes[pages].shape[0];
}

/* Of several dynamic lengths, one that the batch does not follow already; then that of the largest reduction.
 */
static wf_size find_length(deriver *d, const dim_roles *roles, const int64_t *defaults)
{
    wf_size chosen = 1;
    bool chosen_is_apart = false;
    double most = -1;
    for (uint32_t i = 0; i < d->dag->nodes.count; i++) {
        const wf_node *node = &d->dag->nodes.at[i];
        wf_op_class kind = wf_ops[node->op].kind;
        bool attends = node->op == WF_OP_ATTENTION;
        if (kind != WF_CLASS_REDUCTION && kind != WF_CLASS_NORM && kind != WF_CLASS_PRODUCT && !attends &&
            !wf_reads_rows(node->op))
            continue;
        const wf_node *operand = &d->dag->nodes.at[node->args[attends ? WF_K : 0]];
        wf_size length = attends ? keys_of(d, node) : operand->shape[node->axis];
        if (!WF_SIZE_IS_DYNAMIC(length))
            continue;
        bool apart = dims_in(roles->of_row, length) & ~roles->rows;
        double elements = 1;
        for (int axis = 0; axis < operand->rank; axis++)
            elements *= (double)wf_size_at(d->sizes, operand->shape[axis], defaults);
        if (apart == chosen_is_apart ? elements > most : apart) {
            chosen = length;
            chosen_is_apart = apart;
            most = elements;
        }
    }
    return chosen;
}

static void sort_dims(deriver *d, wf_signature *s)
{
    int64_t defaults[WF_MAX_DIMS];
    wf_default_dims(s, defaults);
    dim_roles roles = find_roles(d);
    s->rule.length_dims = dims_of_length(d, &roles, find_length(d, &roles, defaults), defaults);
    s->rule.batch_dims =
        (roles.rows & ~s->rule.length_dims ? roles.rows : roles.widths) & ~s->rule.length_dims;
}

static wf_status derive(const wf_dag *dag, wf_arena *arena, wf_signature *s)
{
    deriver d = {.dag = dag, .arena = arena, .sizes = wf_sizes_clone(dag->sizes, arena)};
    *s = (wf_signature){.buffers = dag->buffers.at,
                        .buffer_count = dag->buffers.count,
                        .scalars = dag->scalars.at,
                        .scalar_count = dag->scalars.count,
                        .dims = dag->dims.at,
                        .dim_count = dag->dims.count,
                        .requirements = dag->requirements.at,
                        .requirement_count = dag->requirements.count};
    s->rule.extent = wf_largest_extent(dag, d.sizes);
    s->traffic = count_traffic(&d);
    sort_dims(&d, s);
    if (wf_sizes_overflowed(d.sizes))
        return wf_fail(WF_ERR_LIMIT, "the trace's sizes are too large or too intricate to compute with");
    s->rows = (wf_size_row *)wf_sizes_rows(d.sizes, &s->row_count);
    wf_bound_batch_classes(s);
    return WF_OK;
}

wf_status wf_derive_signature(const wf_dag *dag, wf_arena *arena, wf_signature *signature)
{
    jmp_buf on_failure;
    arena->on_failure = &on_failure;
    if (setjmp(on_failure)) {
        arena->on_failure = NULL;
        return wf_out_of_memory();
    }
    wf_status status = derive(dag, arena, signature);
    arena->on_failure = NULL;
    return status;
}
