#include "jit/notation.h"

#include "jit/attention.h"
#include "jit/intrinsic.h"
#include "jit/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put(wf_text *text, const char *string) { wf_text_append(text, string, strlen(string)); }

/* ---- Sizes ---- */

static const wf_size_row *row_of(const wf_dag *dag, wf_size size)
{
    uint32_t count;
    return WF_SIZE_IS_DYNAMIC(size) ? &wf_sizes_rows(dag->sizes, &count)[size - WF_SIZE_TOKEN] : NULL;
}

/* In brackets, unless it is a single word or a call. */
static void print_factor(wf_text *text, const wf_dag *dag, wf_size size)
{
    const wf_size_row *row = row_of(dag, size);
    bool brackets = row && (row->kind == WF_SIZE_ADD || row->kind == WF_SIZE_MUL || row->kind == WF_SIZE_DIV);
    put(text, brackets ? "(" : "");
    wf_print_size(text, dag, size);
    put(text, brackets ? ")" : "");
}

static void print_product(wf_text *text, const wf_dag *dag, wf_size product)
{
    const wf_size_row *row = row_of(dag, product);
    if (row && row->kind == WF_SIZE_MUL) {
        print_product(text, dag, row->a);
        put(text, " * ");
        product = row->b;
    }
    print_factor(text, dag, product);
}

static void print_term(wf_text *text, const wf_dag *dag, wf_size term, bool leads)
{
    const wf_size_row *row = row_of(dag, term);
    bool scaled = row && row->kind == WF_SIZE_MUL && !WF_SIZE_IS_DYNAMIC(row->b);
    long long coefficient = scaled ? row->b : row ? 1 : term;
    put(text, coefficient < 0 ? (leads ? "-" : " - ") : (leads ? "" : " + "));
    if (!row || llabs(coefficient) != 1)
        wf_text_printf(text, row ? "%lld * " : "%lld", llabs(coefficient));
    if (row && row->kind == WF_SIZE_DIV)
        wf_print_size(text, dag, term);
    else if (row)
        print_product(text, dag, scaled ? row->a : term);
}

void wf_print_size(wf_text *text, const wf_dag *dag, wf_size size)
{
    const wf_size_row *row = row_of(dag, size);
    switch (row ? (wf_size_kind)row->kind : WF_SIZE_MUL) {
    case WF_SIZE_DIM: put(text, dag->dims.at[row->a].name); break;
    case WF_SIZE_MUL: print_term(text, dag, size, true); break;
    case WF_SIZE_ADD:
        wf_print_size(text, dag, row->a);
        print_term(text, dag, row->b, false);
        break;
    case WF_SIZE_DIV:
        print_factor(text, dag, row->a);
        put(text, " // ");
        print_factor(text, dag, row->b);
        break;
    case WF_SIZE_MIN:
    case WF_SIZE_MAX:
        put(text, row->kind == WF_SIZE_MIN ? "min(" : "max(");
        wf_print_size(text, dag, row->a);
        put(text, ", ");
        wf_print_size(text, dag, row->b);
        put(text, ")");
        break;
    }
}

void wf_print_shape(wf_text *text, const wf_dag *dag, int rank, const wf_size *shape)
{
    put(text, "[");
    for (int i = 0; i < rank; i++) {
        put(text, i ? ", " : "");
        wf_print_size(text, dag, shape[i]);
    }
    put(text, "]");
}

/* ---- Numbers ---- */

/* The C library hands out one static object for this locale, so there is nothing to fail or to release. */
locale_t wf_c_locale(void) { return newlocale(LC_ALL_MASK, "C", (locale_t)0); }

/* With the fewest digits, from 15 on, that read back as the same double. */
static void print_float(wf_text *text, double x)
{
    char digits[32] = "nan";
    locale_t host = uselocale(wf_c_locale());
    for (int precision = 15; !isnan(x) && precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, x);
        if (strtod(digits, NULL) == x)
            break;
    }
    uselocale(host);
    put(text, digits);
    put(text, strpbrk(digits, ".en") ? "" : ".0");
}

void wf_print_number(wf_text *text, wf_dtype dtype, wf_number number)
{
    if (wf_dtype_is_float(dtype))
        print_float(text, number.f);
    else if (dtype == WF_BOOL)
        put(text, number.i ? "true" : "false");
    else
        wf_text_printf(text, "%lld", (long long)number.i);
}

void wf_print_literal(wf_text *text, const wf_dag *dag, const wf_node *node)
{
    if (node->op == WF_OP_SIZE) {
        put(text, row_of(dag, node->start)->kind == WF_SIZE_DIM ? "" : "size(");
        wf_print_size(text, dag, node->start);
        put(text, row_of(dag, node->start)->kind == WF_SIZE_DIM ? "" : ")");
    } else if (node->tier == WF_TIER_LITERAL) {
        wf_print_number(text, node->dtype, node->number);
    } else {
        put(text, "cast(");
        wf_print_number(text, node->dtype, node->number);
        wf_text_printf(text, ", %s)", wf_dtypes[node->dtype].name);
    }
}

/* ---- Calls ---- */

static void print_attributes(wf_text *text, const wf_dag *dag, const wf_node *node)
{
    if (node->op == WF_OP_IOTA || node->op == WF_OP_RESHAPE || node->op == WF_OP_EXPAND) {
        put(text, node->arity ? ", " : "");
        wf_print_shape(text, dag, node->rank, node->shape);
    }
    if (node->op == WF_OP_PERMUTE) {
        wf_size axes[WF_MAX_RANK];
        for (int i = 0; i < node->rank; i++)
            axes[i] = node->axes[i];
        put(text, ", ");
        wf_print_shape(text, dag, node->rank, axes);
    }
    if (node->op == WF_OP_CAST || node->op == WF_OP_BITCAST)
        wf_text_printf(text, ", %s", wf_dtypes[node->dtype].name);
    if (node->op == WF_OP_TOPK || node->op == WF_OP_ARGTOPK) {
        put(text, ", k=");
        wf_print_size(text, dag, node->shape[node->axis]);
    }
    if (node->op != WF_OP_CALL && node->op != WF_OP_GATHER && strstr(wf_ops[node->op].parameters, "axis"))
        wf_text_printf(text, ", axis=%d", node->axis);
    if (node->op == WF_OP_SLICE) {
        put(text, ", start=");
        wf_print_size(text, dag, node->start);
        put(text, ", stop=");
        wf_print_size(text, dag, node->stop);
        if (node->step != 1)
            wf_text_printf(text, ", step=%lld", (long long)node->step);
    }
    if (node->op == WF_OP_RMSNORM || node->op == WF_OP_LAYERNORM) {
        put(text, ", eps=");
        print_float(text, node->number.f);
    }
    if (node->op == WF_OP_CALL && node->intrinsic->attribute)
        wf_text_printf(text, ", %s=%lld", node->intrinsic->attribute, (long long)node->number.i);
}

static void print_operands(wf_text *text, const wf_dag *dag, const wf_node *node)
{
    if (node->op == WF_OP_STORED) {
        put(text, dag->buffers.at[dag->results.at[node->step].buffer].name);
        return;
    }
    int unnamed = node->op == WF_OP_ATTENTION ? WF_V + 1 : node->arity;
    for (int i = 0; i < unnamed; i++)
        wf_text_printf(text, "%s%s", i ? ", " : "", dag->names[node->args[i]]);
    for (int i = unnamed; node->op == WF_OP_ATTENTION && i < WF_ATTENTION_OPERANDS; i++)
        if (wf_attention_arg(node, i) != WF_NO_REF)
            wf_text_printf(text, ", %s=%s", wf_attention_keywords[i], dag->names[wf_attention_arg(node, i)]);
}

void wf_print_call(wf_text *text, const wf_dag *dag, const wf_node *node)
{
    const char *name = node->op == WF_OP_CALL ? node->intrinsic->name : wf_ops[node->op].name;
    /* An intrinsic takes an operation's name only as it spells it. */
    bool is_taken = wf_ops[node->op].flags & WF_YIELDS_NAME && wf_find_intrinsic(name);
    wf_text_printf(text, "%c%s(", is_taken ? name[0] - 'a' + 'A' : name[0], name + 1);
    if (node->op == WF_OP_UNIFORM) {
        wf_print_shape(text, dag, node->rank, node->shape);
        put(text, ", ");
    }
    print_operands(text, dag, node);
    print_attributes(text, dag, node);
    put(text, ")");
}
