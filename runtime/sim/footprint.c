/* footprint.c: watches global memory: bounds, races, and the bytes and lines touched.
 *
 * For each 64-byte line and kind of access, the launch has a mask of the bytes that one workgroup has
 * touched, and a mask of those that a second has. Each worker also knows what its own workgroup has touched,
 * so it can tell what others have. A mask is set before the others are read, so of two threads that race, one
 * sees it.
 *
 * The waves of a workgroup are watched in the same way, from one barrier to the next, by their worker alone.
 *
 * A workgroup that has acquired (an atomic read, then an invalidation of its caches) may rightly see what
 * others wrote. From then on its accesses are recorded, but not reported.
 */
#include "base/hash.h"
#include "runtime/sim/access.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 64, CHUNK_LINES = 256, FIRST_LINE_CAPACITY = 256 };

/* A line's masks are by sim_access_kind. Where nothing can race it has only two: LOAD and STORE. */
enum { ONCE = 0, TWICE = ACCESS_KINDS, ALL_MASKS = TWICE + POLL };

typedef _Atomic uint64_t line_mask;
typedef _Atomic(line_mask *) chunk_cell;

/* Ranges that share a line share a region. */
struct sim_region {
    uint64_t first_line, end_line;
    bool counted, may_race;
    _Atomic(chunk_cell *) chunks; /* the table and each chunk are made when first touched */
    sim_region *next;
};

typedef struct {
    uint64_t line, generation, bytes[POLL];
    uint64_t twice[POLL]; /* only in the entry for all waves since the barrier */
} own_line;

/* A hash table in which only entries of the current generation count. */
typedef struct sim_line_set {
    uint64_t generation;
    size_t count, capacity;
    own_line entries[];
} line_set;

/* ---- Regions ---- */

static size_t chunk_count(const sim_region *region)
{
    return (region->end_line - region->first_line) / CHUNK_LINES + 1;
}
static size_t masks_per_line(const sim_region *region) { return region->may_race ? ALL_MASKS : 2; }

wf_status wf_sim_make_regions(sim_launch *launch)
{
    bool races = launch->options.checks & WF_SIM_CHECK_GLOBAL_RACES;
    for (sim_range *range = launch->ranges; range < launch->ranges + launch->range_count; range++) {
        if (range->size > UINT64_MAX - LINE_BYTES - range->start)
            return wf_fail(WF_ERR_ARGUMENT, "a range of %" PRIu64 " bytes wraps around the address space",
                           range->size);
        if (!(races || launch->counting) || !(range->counted || range->writable))
            continue;
        uint64_t first = range->start / LINE_BYTES,
                 end = (range->start + range->size + LINE_BYTES - 1) / LINE_BYTES;
        sim_region *region = launch->regions;
        if (!region || first >= region->end_line) {
            region = WF_NEW(&launch->arena, sim_region, 1);
            if (!region)
                return wf_out_of_memory();
            *region = (sim_region){.first_line = first, .next = launch->regions};
            launch->regions = region;
        }
        region->end_line = end > region->end_line ? end : region->end_line;
        region->counted |= range->counted;
        region->may_race |= races && range->writable;
        range->region = region;
    }
    return WF_OK;
}

static void count_chunk(const line_mask *line, size_t masks, wf_sim_counts *counts)
{
    for (const line_mask *end = line + CHUNK_LINES * masks; line < end; line += masks) {
        uint64_t updated = masks == ALL_MASKS ? line[ATOMIC] | line[SWAP] : 0;
        uint64_t read = line[LOAD] | updated | (masks == ALL_MASKS ? line[POLL] : 0);
        uint64_t written = line[STORE] | updated;
        counts->bytes_read += read ? (uint64_t)__builtin_popcountll(read) : 0;
        counts->bytes_written += written ? (uint64_t)__builtin_popcountll(written) : 0;
    }
    counts->bytes_touched = counts->bytes_read + counts->bytes_written;
}

void wf_sim_close_regions(sim_launch *launch, wf_sim_counts *counts)
{
    for (sim_region *region = launch->regions; region; region = region->next) {
        for (size_t i = 0; region->chunks && i < chunk_count(region); i++) {
            if (region->chunks[i] && counts && region->counted)
                count_chunk(region->chunks[i], masks_per_line(region), counts);
            free(region->chunks[i]);
        }
        free(region->chunks);
    }
}

static void *allocate(const sim_wave *wave, size_t count, size_t size)
{
    void *memory = wf_calloc(count, size);
    if (!memory)
        wf_sim_abandon(wave, wf_out_of_memory());
    return memory;
}

static line_mask *masks_of(const sim_wave *wave, sim_region *region, uint64_t line)
{
    chunk_cell *chunks = region->chunks;
    if (!chunks) {
        void *made = allocate(wave, chunk_count(region), sizeof *chunks);
        if (atomic_compare_exchange_strong(&region->chunks, &chunks, made))
            chunks = made;
        else
            free(made);
    }
    line -= region->first_line;
    line_mask *chunk = chunks[line / CHUNK_LINES];
    if (!chunk) {
        void *made = allocate(wave, CHUNK_LINES * masks_per_line(region), sizeof *chunk);
        if (atomic_compare_exchange_strong(&chunks[line / CHUNK_LINES], &chunk, made))
            chunk = made;
        else
            free(made);
    }
    return chunk + line % CHUNK_LINES * masks_per_line(region);
}

/* ---- The workgroup's own lines ---- */

static own_line *probe(line_set *set, uint64_t line)
{
    for (size_t at = wf_mix(0, line / 8) * 8 + line % 8;; at++) {
        own_line *entry = &set->entries[at & (set->capacity - 1)];
        if (entry->generation != set->generation || entry->line == line)
            return entry;
    }
}

static void grow_lines(const sim_wave *wave, line_set **lines)
{
    line_set *old = *lines;
    size_t capacity = old ? 4 * old->capacity : FIRST_LINE_CAPACITY;
    line_set *set = allocate(wave, 1, sizeof *set + capacity * sizeof(own_line));
    set->capacity = capacity;
    set->generation = old ? old->generation : 0;
    set->count = old ? old->count : 0;
    for (size_t i = 0; old && i < old->capacity; i++)
        if (old->entries[i].generation == old->generation)
            *probe(set, old->entries[i].line) = old->entries[i];
    free(old);
    *lines = set;
}

/* A new generation, which is never 0, empties the set. The entry is good until the next call. */
static own_line *own_entry(const sim_wave *wave, line_set **lines, uint64_t generation, uint64_t line)
{
    if (!*lines || ((*lines)->generation == generation && 2 * (*lines)->count >= (*lines)->capacity))
        grow_lines(wave, lines);
    line_set *set = *lines;
    set->count = set->generation == generation ? set->count : 0;
    set->generation = generation;
    own_line *entry = probe(set, line);
    if (entry->generation != generation) {
        *entry = (own_line){.line = line, .generation = generation};
        set->count++;
    }
    return entry;
}

/* ---- Findings ---- */

static const char *name_of(const sim_range *range) { return range->name ? range->name : "a buffer"; }

static uint64_t gap(const sim_range *range, uint64_t address)
{
    uint64_t end = range->start + range->size;
    return address < range->start ? range->start - address : address < end ? 0 : address - end + 1;
}

static _Noreturn void report_bounds(const sim_wave *wave, const sim_access *access, uint64_t lane)
{
    enum { NEAR = 1 << 24 };
    const sim_launch *launch = wave->worker->launch;
    uint64_t address = access->address[lane];
    const sim_range *holder = wf_sim_find_range(launch, address, access->bytes, false), *nearest = holder;
    for (const sim_range *range = launch->ranges; !holder && range < launch->ranges + launch->range_count;
         range++)
        if (gap(range, address) < (nearest ? gap(nearest, address) : NEAR) &&
            (range->counted || !gap(range, address)))
            nearest = range;
    if (!nearest)
        wf_sim_fault(wave, lane, "out of bounds: %u-byte %s at 0x%" PRIx64 ", which is near no buffer",
                     access->bytes, access_verb(access->kind), address);
    wf_sim_fault(wave, lane, "%s: %u-byte %s at offset %" PRId64 " of %s, which has %" PRIu64 " bytes",
                 holder ? "read-only memory" : "out of bounds", access->bytes, access_verb(access->kind),
                 (int64_t)(address - nearest->start), name_of(nearest), nearest->size);
}

/* The accesses of one instruction, gathered line by line. */
typedef struct {
    const sim_wave *wave;
    const sim_access *access;
    uint64_t lanes;
    const sim_range *range;
    uint64_t line, bytes;
    uint64_t wide_lines[2 * MAX_LANES], highest; /* the distinct 128-byte lines */
    unsigned wide_line_count;
} gathering;

static _Noreturn void report_race(const gathering *g, uint64_t clash, const char *rival,
                                  sim_access_kind other, const char *remark)
{
    uint64_t address = g->line * LINE_BYTES + first_lane(clash);
    uint64_t lanes = g->lanes;
    while (lanes && address - g->access->address[first_lane(lanes)] >= g->access->bytes)
        lanes &= lanes - 1;
    wf_sim_fault(g->wave, first_lane(lanes),
                 "global race: %s of byte %" PRIu64 " of %s, and another %s's %s of it%s",
                 access_verb(g->access->kind), address - g->range->start, name_of(g->range), rival,
                 access_verb(other), remark);
}

/* ---- Watching ---- */

static void mark(line_mask *mask, uint64_t bytes)
{
    if (bytes & ~atomic_load_explicit(mask, memory_order_relaxed))
        atomic_fetch_or(mask, bytes);
}

static void check_workgroups(const gathering *g, line_mask *masks)
{
    sim_worker *worker = g->wave->worker;
    sim_access_kind kind = g->access->kind;
    own_line *own = own_entry(g->wave, &worker->lines, worker->first_epoch, g->line);
    uint64_t fresh = g->bytes & ~own->bytes[kind];
    if (!fresh)
        return;
    own->bytes[kind] |= fresh;
    mark(&masks[TWICE + kind], atomic_fetch_or(&masks[ONCE + kind], fresh) & fresh);
    for (sim_access_kind other = LOAD; other < POLL && !worker->acquired; other++) {
        uint64_t clash = fresh & ((masks[ONCE + other] & ~own->bytes[other]) | masks[TWICE + other]);
        if (clash && would_race(kind, other))
            report_race(g, clash, "workgroup", other, "");
    }
}

/* The bytes of the line to which a store gives a new value. */
static uint64_t changed_bytes(const gathering *g)
{
    const sim_access *access = g->access;
    uint64_t changed = 0;
    EACH_SET_LANE (lane, g->lanes)
        for (size_t byte = 0; byte < access->bytes; byte++) {
            uint64_t at = access->address[lane] + byte;
            // NOLINTNEXTLINE(performance-no-int-to-ptr): a device pointer
            if (at / LINE_BYTES == g->line && g->bytes >> at % LINE_BYTES & 1 &&
                *(const uint8_t *)at != stored_byte(access, lane, byte))
                changed |= lane_bit(at % LINE_BYTES);
        }
    return changed;
}

/* As in LDS, several waves may write one value to one place, and each then read it. */
static void check_waves(const gathering *g)
{
    enum { WAVE_SHIFT = 58 }; /* above any line's number */
    sim_worker *worker = g->wave->worker;
    sim_access_kind kind = g->access->kind;
    uint64_t key = g->line | (uint64_t)(g->wave->index + 1) << WAVE_SHIFT, own[POLL], others[POLL];
    own_line *entry = own_entry(g->wave, &worker->recent_lines, worker->barrier_epoch, key);
    uint64_t fresh = g->bytes & ~entry->bytes[kind];
    memcpy(own, entry->bytes, sizeof own);
    entry->bytes[kind] |= fresh;
    entry = own_entry(g->wave, &worker->recent_lines, worker->barrier_epoch, g->line);
    for (sim_access_kind other = LOAD; other < POLL; other++)
        others[other] = g->bytes & ((entry->bytes[other] & ~own[other]) | entry->twice[other]);
    entry->twice[kind] |= entry->bytes[kind] & fresh;
    entry->bytes[kind] |= fresh;
    uint64_t agreed = kind == LOAD                     ? own[STORE]
                      : kind == STORE && others[STORE] ? others[STORE] & ~changed_bytes(g)
                                                       : 0;
    others[LOAD] &= ~agreed;
    others[STORE] &= ~agreed;
    for (sim_access_kind other = LOAD; other < POLL && !worker->acquired; other++)
        if (others[other] && would_race(kind, other))
            report_race(g, others[other], "wave", other, ", with no barrier between");
}

static void count_line(gathering *g)
{
    uint64_t line = g->line / 2;
    for (unsigned i = g->wide_line_count; line <= g->highest && i-- > 0;)
        if (g->wide_lines[i] == line)
            return;
    g->wide_lines[g->wide_line_count++] = line;
    g->highest = line > g->highest ? line : g->highest;
}

static void record_line(const gathering *g)
{
    sim_region *region = g->range->region;
    sim_access_kind kind = g->access->kind;
    if (!region->may_race && !g->wave->worker->launch->counting)
        return;
    line_mask *masks = masks_of(g->wave, region, g->line);
    if (!region->may_race) {
        mark(&masks[LOAD], kind == STORE ? 0 : g->bytes);
        mark(&masks[STORE], only_reads(kind) ? 0 : g->bytes);
    } else if (kind == POLL) {
        mark(&masks[POLL], g->bytes);
    } else {
        check_workgroups(g, masks);
        if (g->wave->worker->launch->wave_count > 1)
            check_waves(g);
    }
}

static void finish_line(gathering *g)
{
    if (!g->bytes)
        return;
    record_line(g);
    if (g->range->counted)
        count_line(g);
    g->bytes = 0;
}

/* Records bytes that lie in g->range. */
static void gather(gathering *g, uint64_t address, uint64_t bytes)
{
    for (uint64_t end = address + bytes; address < end;) {
        uint64_t first = address % LINE_BYTES, room = LINE_BYTES - first;
        uint64_t count = end - address < room ? end - address : room;
        if (address / LINE_BYTES != g->line)
            finish_line(g);
        g->line = address / LINE_BYTES;
        g->bytes |= UINT64_MAX >> (LINE_BYTES - count) << first;
        address += count;
    }
}

static bool holds(const sim_range *range, uint64_t address, uint64_t bytes, bool writing)
{
    return address - range->start < range->size && bytes <= range->size - (address - range->start) &&
           (range->writable || !writing);
}

const sim_range *wf_sim_find_range(const sim_launch *launch, uint64_t address, uint64_t bytes, bool writing)
{
    size_t low = 0, high = launch->range_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (launch->ranges[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- > 0)
        if (holds(&launch->ranges[low], address, bytes, writing))
            return &launch->ranges[low];
    return NULL;
}

/* How many lanes from `lane` on are active and follow one another in memory. */
static unsigned run_length(const sim_access *access, uint64_t lanes, unsigned lane)
{
    if (access->stretches >> lane & 1)
        return 32 - lane % 32;
    unsigned active = ~(lanes >> lane) ? first_lane(~(lanes >> lane)) : MAX_LANES, count = 1;
    const uint64_t *address = access->address + lane;
    while (count < active && address[count] == address[count - 1] + access->bytes)
        count++;
    return count;
}

void wf_sim_watch_global(sim_wave *wave, const sim_access *access, uint64_t lanes)
{
    sim_worker *worker = wave->worker;
    bool writing = !only_reads(access->kind);
    gathering g; /* not cleared whole, as most of it is never used */
    g.wave = wave, g.access = access, g.lanes = lanes, g.range = NULL;
    g.line = g.bytes = g.highest = g.wide_line_count = 0;
    for (uint64_t left = lanes; left;) {
        unsigned lane = first_lane(left), count = run_length(access, left, lane);
        uint64_t address = access->address[lane];
        if (!g.range || !holds(g.range, address, access->bytes, writing)) {
            finish_line(&g);
            g.range = wf_sim_find_range(worker->launch, address, access->bytes, writing);
            if (!g.range)
                report_bounds(wave, access, lane);
        }
        if (!holds(g.range, address, (uint64_t)count * access->bytes, writing))
            count = 1;
        if (g.range->region)
            gather(&g, address, (uint64_t)count * access->bytes);
        worker->counts.bytes_requested += g.range->counted ? count * access->bytes : 0;
        left &= ~(UINT64_MAX >> (MAX_LANES - count) << lane);
    }
    finish_line(&g);
    worker->counts.global_lines += g.wide_line_count;
    worker->counts.global_accesses += g.wide_line_count != 0;
    worker->signalled |= access->kind != LOAD && access->kind != STORE;
}
