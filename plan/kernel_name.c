/* kernel_name.c: what a profiler shows for a kernel, such as wf_rows_add_rmsnorm_bf16_Nx4096_0.
 *
 * Traces that differ only in their names share code, so a name holds none of them: only operations, a dtype
 * and a shape, with N for a dynamic size.
 */
#include "jit/name.h"
#include "plan/review.h"
#include "plan/scatter.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_OPS = 3, LONGEST_OP = 24, LONGEST_SHAPE = 40 };

/* How much an operation says about a kernel. */
typedef enum { VIEW, CONVERSION, ARITHMETIC, FUNCTION, ANCHOR } weight;

typedef struct {
    const char *op;
    weight weight;
    wf_ref node;
} word;

/* A product has a plan of its own or is written out. Other plans only cast its operands. */
static bool multiplies(const wf_schedule *s, const wf_plan *plan, wf_ref product)
{
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        wf_ref ref = plan->primitives.at[i];
        if (ref != WF_NO_REF && wf_prim(s->planner, ref)->origin == product &&
            wf_prim(s->planner, ref)->node.op == WF_OP_MUL)
            return plan->form <= WF_REDUCTION_PLAN;
    }
    return plan->form == WF_PRODUCT_PLAN;
}

static word word_for(const wf_schedule *s, const wf_plan *plan, wf_ref ref)
{
    const wf_node *node = &s->dag->nodes.at[ref];
    const wf_op_info *op = &wf_ops[node->op];
    if (node->op == WF_OP_CAST || (op->kind == WF_CLASS_PRODUCT && !multiplies(s, plan, ref)))
        return (word){"cast", CONVERSION, ref};
    if (node->op == WF_OP_GATHER || node->op == WF_OP_CONCAT)
        return (word){op->name, FUNCTION, ref};
    if (op->kind == WF_CLASS_POINTWISE)
        return (word){op->name, op->flags & WF_INEXACT ? FUNCTION : ARITHMETIC, ref};
    return (word){wf_node_op(node), op->kind == WF_CLASS_VIEW || !node->arity ? VIEW : ANCHOR, ref};
}

/* Keeps the weightiest words, each once. */
static void offer(word *words, word more)
{
    word *lightest = words;
    for (word *w = words; w < words + MOST_OPS; w++) {
        if (w->op && strcmp(w->op, more.op) == 0)
            return;
        lightest = w->weight < lightest->weight ? w : lightest;
    }
    if (more.weight > lightest->weight)
        *lightest = more;
}

static void append_word(wf_text *text, const char *op)
{
    wf_text_append(text, "_", 1);
    for (int i = 0; op[i] && i < LONGEST_OP; i++)
        wf_text_append(text, wf_starts_name(op[i]) || wf_is_digit(op[i]) ? &op[i] : "_", 1);
}

/* In the order of the trace. */
static void append_ops(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    word words[MOST_OPS] = {0};
    bool casts = false;
    if (wf_is_scatter_kernel(plan->intrinsic)) /* no node of the trace names it */
        offer(words, (word){plan->intrinsic->name, ANCHOR, WF_NO_REF});
    for (uint32_t i = 0; i < plan->members.count; i++) {
        word more = word_for(s, plan, plan->members.at[i]);
        casts |= more.weight == CONVERSION;
        if (more.weight > CONVERSION && strcmp(more.op, wf_kernel_stem(plan)) != 0)
            offer(words, more);
    }
    if (!words[0].op && plan->form == WF_POINTWISE_PLAN)
        append_word(text, plan->geometry.kind == WF_GEOMETRY_TRANSPOSE ? "transpose"
                          : casts                                      ? "cast"
                                                                       : "copy");
    for (int done = 0; done < MOST_OPS; done++) {
        word *first = NULL;
        for (word *w = words; w < words + MOST_OPS; w++)
            first = w->op && (!first || w->node < first->node) ? w : first;
        if (first) {
            append_word(text, first->op);
            first->op = NULL;
        }
    }
}

static void append_shape(const wf_size *shape, int rank, wf_text *text)
{
    size_t end = text->length + LONGEST_SHAPE;
    for (int i = 0; i < rank && text->length < end; i++)
        if (WF_SIZE_IS_DYNAMIC(shape[i]))
            wf_text_printf(text, "%cN", i ? 'x' : '_');
        else
            wf_text_printf(text, "%c%" PRId64, i ? 'x' : '_', shape[i]);
}

/* Of what a reduction reads, of what others make, and m, n and k for a product. */
static void append_type(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    const wf_node *node = &wf_prim(s->planner, plan->first_anchor)->node;
    const wf_product_shape *product = &plan->product;
    const wf_node *traced = &s->dag->nodes.at[plan->first_node];
    append_word(text, wf_dtypes[traced->dtype].name);
    node = wf_is_block(traced->dtype) ? traced : node; /* in elements, not words */
    node = wf_reduces(node->op) ? &wf_prim(s->planner, node->args[0])->node : node;
    if (plan->form == WF_PRODUCT_PLAN)
        append_shape((wf_size[]){product->lines[WF_ROWS], product->lines[WF_COLUMNS], product->depth}, 3,
                     text);
    else
        append_shape(node->shape, node->rank, text);
}

void wf_name_kernel(const wf_schedule *s, const wf_planned_launch *launch, uint32_t number, wf_text *text)
{
    const wf_plan *plan = launch->ranges.at[0].plan;
    wf_text_printf(text, "wf_%s", wf_kernel_stem(plan));
    append_ops(s, plan, text);
    append_type(s, plan, text);
    if (launch->ranges.count > 1)
        wf_text_printf(text, "_and%u", launch->ranges.count - 1);
    if (wf_launch_count(plan) > 1)
        wf_text_printf(text, "_pass%d", launch->pass + 1);
    wf_text_printf(text, "_%u", number);
}
