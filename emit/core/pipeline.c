/* pipeline.c: keeps loads in flight round a loop. The loop carries their raw bits, so nothing waits for them
 * until the next round unpacks them. */
#include "emit/emitter.h"

wf_chunk *wf_start_pipeline(wf_emitter *e, wf_pipeline *pipeline, uint32_t first, uint32_t before)
{
    uint32_t count = e->fetched.count - first;
    wf_chunk *carried = WF_NEW(e->arena, wf_chunk, before + count);
    *pipeline = (wf_pipeline){first, count, carried + before};
    for (uint32_t i = 0; i < count; i++)
        pipeline->raw[i] = wf_single(*e->fetched.at[first + i]);
    return carried;
}

void wf_advance_pipeline(wf_emitter *e, wf_pipeline *pipeline, uint32_t next)
{
    for (uint32_t i = 0; i < pipeline->count; i++) {
        *e->fetched.at[pipeline->first + i] = pipeline->raw[i].at[0];
        pipeline->raw[i] = wf_single(*e->fetched.at[next + i]);
    }
}

void wf_share_loads(const wf_emitter *e, wf_pieces to, wf_pieces from)
{
    for (uint32_t p = 0; p < to.count; p++)
        for (uint32_t i = 0; i < e->plan->steps.count; i++)
            if (from.at[p]->loads[i])
                to.at[p]->loads[i] = from.at[p]->loads[i];
}
