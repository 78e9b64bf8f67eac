/* metadata.c: finds the notes, and reads their MessagePack.
 *
 * Damage is sticky: once the reader has failed, every item is empty, so every loop ends.
 */
#include "base/metadata.h"

#include <string.h>

enum { NOTE_METADATA = 32 };

typedef struct {
    const uint8_t *at, *end;
    bool failed;
    wf_arena *arena;
} reader;

typedef enum { NUMBER, STRING, ARRAY, MAP, OTHER } item_type;

typedef struct {
    item_type type;
    uint64_t value; /* the number, or the length */
    const uint8_t *bytes;
} item;

static const uint8_t *take(reader *r, uint64_t bytes)
{
    r->failed |= bytes > (size_t)(r->end - r->at);
    if (r->failed)
        return NULL;
    r->at += bytes;
    return r->at - bytes;
}

static uint64_t take_big_endian(reader *r, unsigned width)
{
    const uint8_t *bytes = take(r, width);
    uint64_t value = 0;
    for (unsigned i = 0; bytes && i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}

static item next_head(reader *r)
{
    /* Each row is a run of tags: the value is in the tag, or follows it in a width that doubles. */
    static const struct {
        uint8_t first, last, width;
        item_type type;
    } tags[] = {{0x00, 0x7f, 0, NUMBER}, {0x80, 0x8f, 0, MAP},    {0x90, 0x9f, 0, ARRAY},
                {0xa0, 0xbf, 0, STRING}, {0xc0, 0xc3, 0, OTHER},  {0xc4, 0xc6, 1, STRING},
                {0xca, 0xcb, 4, OTHER},  {0xcc, 0xcf, 1, NUMBER}, {0xd0, 0xd3, 1, OTHER},
                {0xd9, 0xdb, 1, STRING}, {0xdc, 0xdd, 2, ARRAY},  {0xde, 0xdf, 2, MAP},
                {0xe0, 0xff, 0, OTHER}};
    uint64_t tag = take_big_endian(r, 1);
    for (size_t i = 0; i < WF_COUNT(tags); i++) {
        uint64_t step = tag - tags[i].first;
        if (tag >= tags[i].first && tag <= tags[i].last)
            return (item){tags[i].type, tags[i].width ? take_big_endian(r, tags[i].width << step) : step,
                          NULL};
    }
    r->failed = true;
    return (item){OTHER, 0, NULL};
}

static item next(reader *r)
{
    item it = next_head(r);
    if (it.type == STRING)
        it.bytes = take(r, it.value);
    else if (it.type == ARRAY || it.type == MAP)
        r->failed |= it.value > (size_t)(r->end - r->at);
    return r->failed ? (item){OTHER, 0, NULL} : it;
}

static item expect(reader *r, item_type type)
{
    item it = next(r);
    r->failed |= it.type != type || it.value > UINT32_MAX;
    return r->failed ? (item){type, 0, (const uint8_t *)""} : it;
}

static uint32_t expect_size(reader *r, item_type type) { return (uint32_t)expect(r, type).value; }

static const char *expect_string(reader *r)
{
    item it = expect(r, STRING);
    return memcpy(WF_NEW(r->arena, char, it.value + 1), it.bytes, it.value);
}

static void skip(reader *r)
{
    for (uint64_t left = 1; left && !r->failed; left--) {
        item it = next(r);
        left += it.type == MAP ? 2 * it.value : it.type == ARRAY ? it.value : 0;
    }
}

static bool is(item key, const char *text)
{
    return key.value == strlen(text) && memcmp(key.bytes, text, key.value) == 0;
}

static wf_kernel_argument read_argument(reader *r)
{
    wf_kernel_argument argument = {.name = "", .kind = ""};
    for (uint32_t left = expect_size(r, MAP); left && !r->failed; left--) {
        item key = expect(r, STRING);
        if (is(key, ".name"))
            argument.name = expect_string(r);
        else if (is(key, ".value_kind"))
            argument.kind = expect_string(r);
        else if (is(key, ".offset"))
            argument.offset = expect_size(r, NUMBER);
        else if (is(key, ".size"))
            argument.size = expect_size(r, NUMBER);
        else
            skip(r);
    }
    argument.hidden = strncmp(argument.kind, "hidden_", strlen("hidden_")) == 0;
    return argument;
}

static void read_arguments(reader *r, wf_kernel_metadata *kernel)
{
    kernel->argument_count = expect_size(r, ARRAY);
    wf_kernel_argument *arguments = WF_NEW(r->arena, wf_kernel_argument, kernel->argument_count);
    for (uint32_t i = 0; i < kernel->argument_count && !r->failed; i++)
        arguments[i] = read_argument(r);
    kernel->arguments = arguments;
}

static uint32_t *number_named(item key, wf_kernel_metadata *kernel)
{
    return is(key, ".max_flat_workgroup_size")      ? &kernel->max_block
           : is(key, ".vgpr_count")                 ? &kernel->vgprs
           : is(key, ".sgpr_count")                 ? &kernel->sgprs
           : is(key, ".group_segment_fixed_size")   ? &kernel->lds_bytes
           : is(key, ".private_segment_fixed_size") ? &kernel->scratch_bytes
                                                    : NULL;
}

static void read_kernel(reader *r, wf_kernel_metadata *kernel)
{
    kernel->symbol = "";
    for (uint32_t left = expect_size(r, MAP); left && !r->failed; left--) {
        item key = expect(r, STRING);
        uint32_t *number = number_named(key, kernel);
        if (number) {
            *number = expect_size(r, NUMBER);
        } else if (is(key, ".symbol")) {
            kernel->symbol = expect_string(r);
        } else if (is(key, ".args")) {
            read_arguments(r, kernel);
        } else if (is(key, ".reqd_workgroup_size")) {
            bool three = expect_size(r, ARRAY) == 3;
            r->failed |= !three;
            for (int axis = 0; axis < 3; axis++)
                kernel->required_block[axis] = expect_size(r, NUMBER);
        } else {
            skip(r);
        }
    }
}

static wf_status read_note(const char *body, size_t length, wf_arena *arena, wf_metadata *kernels)
{
    reader r = {(const uint8_t *)body, (const uint8_t *)body + length, false, arena};
    for (uint32_t left = expect_size(&r, MAP); left && !r.failed; left--) {
        if (!is(expect(&r, STRING), "amdhsa.kernels")) {
            skip(&r);
            continue;
        }
        for (uint32_t count = expect_size(&r, ARRAY); count && !r.failed; count--)
            read_kernel(&r, WF_PUSH(arena, *kernels));
    }
    return r.failed ? wf_elf_malformed("its metadata is damaged") : WF_OK;
}

static uint64_t padded(uint32_t bytes) { return (bytes + UINT64_C(3)) / 4 * 4; }

static wf_status read_notes(wf_bytes notes, wf_arena *arena, wf_metadata *kernels)
{
    static const char owner[] = "AMDGPU";
    Elf64_Nhdr note;
    for (uint64_t at = 0; wf_bytes_read(notes, at, &note, sizeof note);) {
        uint64_t name = at + sizeof note, body = name + padded(note.n_namesz);
        if (!wf_within(body, note.n_descsz, notes.length))
            return wf_elf_malformed("a note is cut short");
        if (note.n_type == NOTE_METADATA && note.n_namesz == sizeof owner &&
            memcmp(notes.at + name, owner, sizeof owner) == 0)
            WF_TRY(read_note(notes.at + body, note.n_descsz, arena, kernels));
        at = body + padded(note.n_descsz);
    }
    return WF_OK;
}

static wf_status read_sections(const wf_elf *elf, wf_arena *arena, wf_metadata *kernels)
{
    for (size_t i = 0; i < elf->header.e_shnum; i++) {
        wf_section section = wf_elf_section(elf, i);
        if (section.header.sh_type == SHT_NOTE && section.header.sh_flags & SHF_ALLOC)
            WF_TRY(read_notes(section.bytes, arena, kernels));
    }
    return WF_OK;
}

wf_status wf_read_metadata(const wf_elf *elf, wf_arena *arena, wf_metadata *kernels)
{
    jmp_buf no_memory, *before = arena->on_failure;
    *kernels = (wf_metadata){0};
    arena->on_failure = &no_memory;
    if (setjmp(no_memory)) {
        arena->on_failure = before;
        return wf_out_of_memory();
    }
    wf_status status = read_sections(elf, arena, kernels);
    arena->on_failure = before;
    return status;
}
