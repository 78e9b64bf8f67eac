/* write.c: a DAG as trace text that parses back to the same DAG. */
#include "base/error.h"
#include "base/float_mode.h"
#include "jit/notation.h"

#include <string.h>

static void print_strides(wf_text *text, const wf_dag *dag, const wf_buffer *buffer)
{
    if (!buffer->is_dense) {
        wf_text_printf(text, " strides ");
        wf_print_shape(text, dag, buffer->type.rank, buffer->strides);
    }
}

static void print_declarations(wf_text *text, const wf_dag *dag)
{
    wf_text_printf(text, "version %d\n", WF_TEXT_VERSION);
    for (uint32_t i = 0; i < dag->dims.count; i++)
        wf_text_printf(text, "dim %s = %lld\n", dag->dims.at[i].name,
                       (long long)dag->dims.at[i].default_value);
    for (uint32_t i = 0; i < dag->requirements.count; i++) {
        wf_text_printf(text, "require ");
        wf_print_size(text, dag, dag->requirements.at[i].size);
        wf_text_printf(text, " >= 0\n");
    }
    for (uint32_t i = 0; i < dag->buffers.count && !dag->buffers.at[i].is_output; i++) {
        const wf_buffer *input = &dag->buffers.at[i];
        wf_text_printf(text, "%s = input %s", input->name, wf_dtypes[input->type.dtype].name);
        wf_print_shape(text, dag, input->type.rank, input->type.shape);
        print_strides(text, dag, input);
        wf_text_printf(text, "\n");
    }
    for (uint32_t i = 0; i < dag->scalars.count; i++) {
        const wf_scalar_decl *scalar = &dag->scalars.at[i];
        wf_text_printf(text, "%s = scalar %s = ", scalar->name, wf_dtypes[scalar->dtype].name);
        wf_print_number(text, scalar->dtype, scalar->default_value);
        wf_text_printf(text, "\n");
    }
}

static void print_result(wf_text *text, const wf_dag *dag, const wf_result *result)
{
    const wf_buffer *buffer = &dag->buffers.at[result->buffer];
    const char *value = dag->names[result->value];
    wf_text_printf(text, "%s %s", buffer->is_output ? "output" : "store", buffer->name);
    if (result->index != WF_NO_REF)
        wf_text_printf(text, "[%s]", dag->names[result->index]);
    if (!buffer->is_output || strcmp(buffer->name, value) != 0)
        wf_text_printf(text, " %s %s", result->adds ? "+=" : "=", value);
    if (buffer->is_output)
        print_strides(text, dag, buffer);
    wf_text_printf(text, "\n");
}

wf_status wf_dag_print(const wf_dag *dag, char **printed)
{
    WF_STANDARD_FLOATS;
    wf_text text = {0};
    print_declarations(&text, dag);
    uint32_t results = 0;
    for (wf_ref ref = 0; ref < dag->nodes.count; ref++) {
        const wf_node *node = &dag->nodes.at[ref];
        if (!wf_has_statement(node))
            continue;
        while (node->op == WF_OP_STORED && results <= node->step)
            print_result(&text, dag, &dag->results.at[results++]);
        wf_text_printf(&text, "%s = ", dag->names[ref]);
        wf_print_call(&text, dag, node);
        wf_text_printf(&text, "  # %s", wf_dtypes[node->dtype].name);
        wf_print_shape(&text, dag, node->rank, node->shape);
        wf_text_printf(&text, "\n");
    }
    while (results < dag->results.count)
        print_result(&text, dag, &dag->results.at[results++]);
    *printed = wf_text_take(&text);
    return *printed ? WF_OK : wf_out_of_memory();
}

wf_status wf_trace_print(wf_trace *t, char **text)
{
    if (!text)
        return wf_fail(WF_ERR_ARGUMENT, "wf_trace_print: `text` is null");
    *text = NULL;
    wf_dag *dag;
    WF_TRY(wf_trace_finish(t, &dag));
    wf_status status = wf_dag_print(dag, text);
    wf_dag_free(dag);
    return status;
}
