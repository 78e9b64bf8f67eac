/* finish.c: from a recording to a DAG of its own, without the dead nodes.
 *
 * A leaf is placed just before its first user, so neither the order of declarations nor the place where a
 * number was written shows in the DAG.
 */
#include "jit/notation.h"
#include "jit/recorder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEAD = 0, LIVE = 1, PLACED = 2 };

typedef struct {
    const wf_recorder *from;
    wf_dag *to;
    uint32_t *states;     /* per recorded node; PLACED plus its new ref once it has one */
    uint32_t *buffer_ids; /* per recorded buffer */
    wf_arena scratch;
    wf_text text;
} finisher;

static const char *keep(finisher *f, const char *text)
{
    return wf_arena_copy(&f->to->arena, text, strlen(text) + 1, 1);
}

#define COPY_ARRAY(f, array)                                                                           \
    ((f)->to->array.count = (f)->to->array.capacity = (f)->from->dag.array.count,                      \
     (f)->to->array.at = wf_arena_copy(&(f)->to->arena, (f)->from->dag.array.at, (f)->to->array.count, \
                                       sizeof *(f)->to->array.at))

static void copy_signature(finisher *f)
{
    const wf_dag *from = &f->from->dag;
    wf_dag *to = f->to;
    to->sizes = wf_sizes_clone(from->sizes, &to->arena);
    COPY_ARRAY(f, dims);
    COPY_ARRAY(f, scalars);
    COPY_ARRAY(f, requirements);
    COPY_ARRAY(f, buffers);
    for (uint32_t i = 0; i < to->dims.count; i++)
        to->dims.at[i].name = keep(f, to->dims.at[i].name);
    for (uint32_t i = 0; i < to->scalars.count; i++)
        to->scalars.at[i].name = keep(f, to->scalars.at[i].name);
    for (uint32_t i = 0; i < to->requirements.count; i++)
        to->requirements.at[i].message = keep(f, to->requirements.at[i].message);

    f->buffer_ids = WF_NEW(&f->scratch, uint32_t, from->buffers.count);
    uint32_t next = 0;
    for (int outputs = 0; outputs <= 1; outputs++) {
        for (uint32_t i = 0; i < from->buffers.count; i++) {
            if (from->buffers.at[i].is_output == outputs) {
                to->buffers.at[next] = from->buffers.at[i];
                to->buffers.at[next].name = keep(f, from->buffers.at[i].name);
                f->buffer_ids[i] = next++;
            }
        }
    }
}

/* Returns how many there are. */
static uint32_t mark_live(finisher *f)
{
    const wf_dag *from = &f->from->dag;
    f->states = WF_NEW(&f->scratch, uint32_t, from->nodes.count);
    for (uint32_t i = 0; i < from->results.count; i++) {
        f->states[from->results.at[i].value] = LIVE;
        if (from->results.at[i].index != WF_NO_REF)
            f->states[from->results.at[i].index] = LIVE;
    }
    uint32_t live = 0;
    for (wf_ref ref = from->nodes.count; ref-- > 0;) {
        live += f->states[ref];
        for (int i = 0; f->states[ref] && i < from->nodes.at[ref].arity; i++)
            f->states[from->nodes.at[ref].args[i]] = LIVE;
    }
    return live;
}

/* Operands other than leaves are placed already, so this goes one level deep. */
static wf_ref place(finisher *f, wf_ref ref)
{
    if (f->states[ref] < PLACED) {
        wf_node node = *wf_node_at(f->from, ref);
        for (int i = 0; i < node.arity; i++)
            node.args[i] = place(f, node.args[i]);
        node.shape = wf_arena_copy(&f->to->arena, node.shape, node.rank, sizeof(wf_size));
        if (node.op == WF_OP_INPUT)
            node.decl = f->buffer_ids[node.decl];
        f->states[ref] = PLACED + f->to->nodes.count;
        f->to->nodes.at[f->to->nodes.count++] = node;
    }
    return f->states[ref] - PLACED;
}

static void copy_nodes(finisher *f)
{
    wf_dag *to = f->to;
    to->nodes.capacity = mark_live(f);
    to->nodes.at = WF_NEW(&to->arena, wf_node, to->nodes.capacity);
    for (wf_ref ref = 0; ref < f->from->dag.nodes.count; ref++)
        if (f->states[ref] == LIVE && wf_has_statement(wf_node_at(f->from, ref)))
            place(f, ref);
    COPY_ARRAY(f, results);
    for (uint32_t i = 0; i < to->results.count; i++) {
        wf_result *result = &to->results.at[i];
        result->buffer = f->buffer_ids[result->buffer];
        result->value = place(f, result->value);
        result->index = result->index == WF_NO_REF ? WF_NO_REF : place(f, result->index);
    }
}

static const char *text_of(finisher *f)
{
    if (f->text.failed)
        longjmp(*f->scratch.on_failure, 1);
    f->text.length = 0;
    return f->text.data;
}

static void name_nodes(finisher *f)
{
    const char **names = WF_NEW(&f->to->arena, const char *, f->to->nodes.count);
    for (uint32_t i = 0; i < f->from->symbols.count; i++) {
        const wf_symbol *symbol = &f->from->symbols.at[i];
        if (symbol->value == WF_NO_REF || f->states[symbol->value] == DEAD)
            continue;
        /* The output of a float literal is its cast to f32, so the literal may not take the output's name. */
        wf_ref ref = f->states[symbol->value] - PLACED;
        if (!names[ref] && !(symbol->is_output && wf_is_float_literal(&f->to->nodes.at[ref])))
            names[ref] = keep(f, symbol->name);
    }
    for (wf_ref ref = 0; ref < f->to->nodes.count; ref++) {
        const wf_node *node = &f->to->nodes.at[ref];
        if (node->op == WF_OP_CONSTANT || node->op == WF_OP_SIZE) {
            wf_print_literal(&f->text, f->to, node);
            names[ref] = keep(f, text_of(f));
        }
        for (uint32_t attempt = 0; !names[ref]; attempt++) {
            char name[32];
            snprintf(name, sizeof name, attempt ? "v%u_%u" : "v%u", ref, attempt);
            names[ref] = wf_find_symbol(f->from, name) ? NULL : keep(f, name);
        }
    }
    f->to->names = names;
}

static void digest_structure(finisher *f)
{
    const wf_dag *dag = f->to;
    wf_text *bytes = &f->text;
    uint32_t rows;
    const wf_size_row *sizes = wf_sizes_rows(dag->sizes, &rows);
    uint32_t counts[] = {dag->nodes.count,
                         dag->buffers.count,
                         dag->scalars.count,
                         dag->dims.count,
                         dag->requirements.count,
                         dag->results.count,
                         rows};
    wf_text_append(bytes, counts, sizeof counts);
    wf_text_append(bytes, sizes, rows * sizeof *sizes);
    wf_text_append(bytes, dag->results.at, dag->results.count * sizeof(wf_result));
    for (wf_ref ref = 0; ref < dag->nodes.count; ref++) {
        uint64_t key[WF_MAX_KEY_WORDS];
        wf_text_append(bytes, key, (size_t)wf_node_key(&dag->nodes.at[ref], key) * sizeof *key);
    }
    for (uint32_t i = 0; i < dag->buffers.count; i++) {
        const wf_buffer *buffer = &dag->buffers.at[i];
        int head[] = {(int)buffer->type.dtype, buffer->type.rank, buffer->is_output};
        wf_text_append(bytes, head, sizeof head);
        wf_text_append(bytes, buffer->type.shape, (size_t)buffer->type.rank * sizeof(wf_size));
        wf_text_append(bytes, buffer->strides, (size_t)buffer->type.rank * sizeof(wf_size));
    }
    for (uint32_t i = 0; i < dag->scalars.count; i++)
        wf_text_append(bytes, &dag->scalars.at[i].dtype, sizeof(wf_dtype));
    for (uint32_t i = 0; i < dag->requirements.count; i++)
        wf_text_append(bytes, &dag->requirements.at[i].size, sizeof(wf_size));
    size_t length = bytes->length;
    f->to->structure = wf_digest_of(text_of(f), length);
}

static bool finish(finisher *f)
{
    jmp_buf out_of_memory;
    f->scratch.on_failure = f->to->arena.on_failure = &out_of_memory;
    if (setjmp(out_of_memory))
        return false;
    copy_signature(f);
    copy_nodes(f);
    name_nodes(f);
    digest_structure(f);
    f->scratch.on_failure = f->to->arena.on_failure = NULL;
    return true;
}

static wf_status complete_recorder(wf_trace *t, wf_recorder **r)
{
    WF_TRY(wf_recorder_of(t, r));
    if ((*r)->dag.results.count == 0)
        return wf_fail(WF_ERR_ARGUMENT, "the trace writes nothing; give it an output or a store");
    return WF_OK;
}

wf_status wf_trace_finish(wf_trace *t, wf_dag **dag)
{
    wf_recorder *r;
    *dag = NULL;
    WF_TRY(complete_recorder(t, &r));
    finisher f = {.from = r, .to = wf_calloc(1, sizeof(wf_dag))};
    bool finished = f.to && finish(&f);
    wf_arena_free(&f.scratch);
    wf_text_free(&f.text);
    if (!finished) {
        wf_dag_free(f.to);
        return wf_out_of_memory();
    }
    *dag = f.to;
    return WF_OK;
}

wf_status wf_trace_digest(wf_trace *t, wf_digest *digest)
{
    wf_recorder *r;
    WF_TRY(complete_recorder(t, &r));
    uint32_t count;
    const wf_size_row *rows = wf_sizes_rows(r->dag.sizes, &count);
    wf_digest parts[] = {wf_digest_of(r->journal.at, r->journal.count * sizeof(uint64_t)),
                         wf_digest_of(rows, count * sizeof *rows)};
    *digest = wf_digest_of(parts, sizeof parts);
    return WF_OK;
}

void wf_dag_free(wf_dag *dag)
{
    if (dag)
        wf_arena_free(&dag->arena);
    free(dag);
}
