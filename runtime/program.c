#include "runtime/program.h"

#include <stdlib.h>

#include "base/handle.h"
#include "runtime/api.h"
#include "runtime/modules.h"

wf_variant *wf_variant_new(void)
{
    wf_variant *variant = wf_calloc(1, sizeof *variant);
    if (variant)
        atomic_init(&variant->references, 1);
    return variant;
}

void wf_variant_release(wf_variant *variant)
{
    if (!variant || atomic_fetch_sub(&variant->references, 1) > 1)
        return;
    wf_unload_variant(variant);
    wf_arena_free(&variant->executable.arena);
    free(variant);
}

wf_body *wf_body_new(void)
{
    wf_body *body = wf_calloc(1, sizeof *body);
    if (body)
        atomic_init(&body->references, 1);
    return body;
}

void wf_body_release(wf_body *body)
{
    if (!body || atomic_fetch_sub(&body->references, 1) > 1)
        return;
    for (int slot = 0; slot < WF_SLOTS; slot++) {
        wf_variant_release(body->variants[slot]);
        wf_variant_release(body->tuned[slot]);
    }
    if (body->compiler)
        body->compiler->release(body->dag);
    wf_arena_free(&body->arena);
    free(body);
}

wf_status wf_program_new(wf_body *body, wf_program **program, wf_use **use)
{
    *use = wf_malloc(sizeof **use);
    if (*use)
        **use = (wf_use){.body = body};
    *program = *use ? wf_handle_new(WF_HANDLE_PROGRAM, *use) : NULL;
    if (*program)
        return WF_OK;
    free(*use);
    wf_body_release(body);
    return wf_out_of_memory();
}

void wf_program_free(wf_program *program)
{
    wf_use *use = wf_handle_drop(WF_HANDLE_PROGRAM, program);
    if (use)
        wf_body_release(use->body);
    free(use);
}

static wf_status fill_slot(wf_use *use, int slot, const int64_t *dims)
{
    wf_body *body = use->body;
    if (body->variants[slot])
        return WF_OK;
    if (!body->compiler)
        return wf_fail(WF_ERR_UNSUPPORTED, "the program file lacks the \"%s\" variant; export it again",
                       wf_slot_name(slot));
    double start = wf_seconds();
    wf_variant *variant;
    wf_origin origin;
    WF_TRY(body->compiler->obtain(body, slot, dims, &variant, &origin));
    origin.ms = (wf_seconds() - start) * 1e3;
    use->origins[slot] = origin;
    body->variants[slot] = variant;
    return WF_OK;
}

wf_status wf_variant_for(wf_use *use, int slot, const int64_t *dims, wf_variant **variant)
{
    wf_body *body = use->body;
    *variant = body->variants[slot];
    if (*variant)
        return WF_OK;
    wf_claim_take(&body->lock);
    wf_status status = fill_slot(use, slot, dims);
    wf_claim_release(&body->lock);
    *variant = body->variants[slot];
    return status;
}

const char *wf_slot_name(int slot)
{
#define FLAGGED(class) class, class ", wide", class ", unaligned", class ", wide, unaligned"
#define BATCHES(length) \
    FLAGGED("tiny" length), FLAGGED("middle" length), FLAGGED("large" length), FLAGGED("huge" length)
#define LENGTH(range) FLAGGED("length " range), BATCHES(", length " range)
    static const char *const names[WF_SLOTS] = {
        FLAGGED("static"),  BATCHES(""),          LENGTH("to 64"),       LENGTH("to 1024"),
        LENGTH("to 32768"), LENGTH("to 1048576"), LENGTH("over 1048576")};
    return names[slot];
}
