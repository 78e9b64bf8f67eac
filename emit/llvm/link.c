/* link.c: takes the sections of each object into the image, and applies their relocations.
 *
 * Everything but the kernel is inlined or internal before code generation, so no object refers to another,
 * and none needs a GOT. LLVM gives LDS its addresses itself. What is left is the offset from a descriptor to
 * its kernel, offsets from code to data, and pointers in data. Anything else is refused.
 */
#include "emit/llvm/link.h"

#include <stdlib.h>
#include <string.h>

#include "emit/llvm/image.h"

/* It keeps every sum of sizes far from overflow. */
#define MAX_SECTION_BYTES (UINT64_C(1) << 32U)

typedef struct {
    wf_elf elf;
    wf_section symbols;
    wf_image_place *places; /* of each section; WF_NO_SECTION if it is dropped */
} object;

typedef struct {
    jmp_buf out_of_memory;
    wf_arena scratch;
    wf_image image;
    size_t pointers; /* written to .rela.dyn so far */
} linker;

static wf_status unsupported(const char *what, const char *name)
{
    return wf_fail(WF_ERR_COMPILE, "the device code has %s, '%.200s', that wavefuse cannot link", what, name);
}

static wf_image_place place_of(const object *o, size_t section, uint64_t offset)
{
    wf_image_place place = section < o->elf.header.e_shnum ? o->places[section] : (wf_image_place){0};
    place.offset += offset;
    return place;
}

/* ---- Taking objects in ---- */

/* WF_NO_SECTION if it is of no kind that we know. */
static wf_image_section destination(const Elf64_Shdr *header, const char *name)
{
    const char *relocated = ".data.rel.ro";
    uint64_t flags = header->sh_flags & ~(uint64_t)(SHF_ALLOC | SHF_MERGE | SHF_STRINGS | SHF_GROUP);
    if (header->sh_type == SHT_NOTE)
        return flags ? WF_NO_SECTION : WF_NOTE;
    if (header->sh_type == SHT_NOBITS)
        return flags == SHF_WRITE ? WF_BSS : WF_NO_SECTION;
    if (header->sh_type != SHT_PROGBITS)
        return WF_NO_SECTION;
    if (flags == SHF_WRITE)
        return strncmp(name, relocated, strlen(relocated)) == 0 ? WF_DATA_REL_RO : WF_DATA;
    return flags == SHF_EXECINSTR ? WF_TEXT : flags ? WF_NO_SECTION : WF_RODATA;
}

static wf_status reserve_section(linker *l, object *o, size_t index)
{
    Elf64_Shdr header = wf_elf_section(&o->elf, index).header;
    const char *name = wf_elf_string(&o->elf, o->elf.header.e_shstrndx, header.sh_name);
    if (!name)
        return wf_elf_malformed("a section has no name");
    if (header.sh_type == SHT_REL)
        return unsupported("a table of relocations", name);
    if (!(header.sh_flags & SHF_ALLOC))
        return WF_OK;
    wf_image_section section = destination(&header, name);
    uint64_t alignment = header.sh_addralign ? header.sh_addralign : 1;
    if (section == WF_NO_SECTION)
        return unsupported("a kind of section", name);
    if (alignment > WF_IMAGE_PAGE || alignment & (alignment - 1) || header.sh_size > MAX_SECTION_BYTES)
        return unsupported("a section of over 4 GiB or aligned to over 4 KiB", name);
    o->places[index] = wf_image_reserve(&l->image, section, header.sh_size, alignment);
    return WF_OK;
}

static wf_status locate(const object *o, const wf_object_symbol *symbol, wf_image_place *place)
{
    *place = place_of(o, symbol->entry.st_shndx, symbol->entry.st_value);
    return place->section == WF_NO_SECTION ? unsupported("a symbol outside its sections", symbol->name)
                                           : WF_OK;
}

static wf_status export_symbols(linker *l, const object *o)
{
    for (size_t i = 1; i < wf_symbol_count(&o->symbols); i++) {
        wf_object_symbol symbol;
        wf_image_place place;
        WF_TRY(wf_elf_symbol(&o->elf, &o->symbols, i, &symbol));
        unsigned visibility = ELF64_ST_VISIBILITY(symbol.entry.st_other);
        if (ELF64_ST_BIND(symbol.entry.st_info) == STB_LOCAL || visibility == STV_HIDDEN ||
            visibility == STV_INTERNAL)
            continue;
        WF_TRY(locate(o, &symbol, &place));
        wf_image_export(&l->image, &symbol, place);
    }
    return WF_OK;
}

typedef wf_status relocation_step(linker *l, const object *o, const Elf64_Rela *r, size_t section);

/* Visits the relocations of the sections that are kept. */
static wf_status each_relocation(linker *l, const object *o, relocation_step *step)
{
    for (size_t i = 0; i < o->elf.header.e_shnum; i++) {
        wf_section table = wf_elf_section(&o->elf, i);
        if (table.header.sh_type != SHT_RELA || place_of(o, table.header.sh_info, 0).section == WF_NO_SECTION)
            continue;
        Elf64_Rela r;
        for (size_t n = 0; wf_elf_relocation(&table, n, &r); n++)
            WF_TRY(step(l, o, &r, table.header.sh_info));
    }
    return WF_OK;
}

/* A pointer is known only once the code object is loaded, so the loader gets a relocation of its own. */
static wf_status reserve_pointer(linker *l, const object *o, const Elf64_Rela *r, size_t section)
{
    (void)o, (void)section;
    if (ELF64_R_TYPE(r->r_info) == WF_RELOCATION_ABS64)
        wf_image_reserve(&l->image, WF_RELA_DYN, sizeof *r, 8);
    return WF_OK;
}

static wf_status take_in(linker *l, wf_bytes file, object *o)
{
    WF_TRY(wf_elf_open(file, &o->elf));
    const Elf64_Ehdr *header = &o->elf.header;
    if (!l->image.header.e_machine)
        l->image.header = *header;
    if (header->e_type != ET_REL || header->e_flags != l->image.header.e_flags ||
        memcmp(header->e_ident, l->image.header.e_ident, EI_NIDENT) != 0)
        return wf_fail(WF_ERR_COMPILE,
                       "only objects for one chip and one version of code object can be linked");
    o->symbols = wf_elf_find_section(&o->elf, SHT_SYMTAB);
    o->places = WF_NEW(&l->scratch, wf_image_place, header->e_shnum);
    for (size_t i = 1; i < header->e_shnum; i++)
        WF_TRY(reserve_section(l, o, i));
    WF_TRY(export_symbols(l, o));
    return each_relocation(l, o, reserve_pointer);
}

/* ---- Writing them out ---- */

static Elf64_Rela *pointer_table(const linker *l)
{
    return (void *)wf_image_bytes(&l->image, (wf_image_place){WF_RELA_DYN, 0});
}

static wf_status relocate(linker *l, const object *o, const Elf64_Rela *r, size_t section)
{
    wf_object_symbol symbol;
    wf_image_place from = place_of(o, section, r->r_offset), to;
    WF_TRY(wf_elf_symbol(&o->elf, &o->symbols, ELF64_R_SYM(r->r_info), &symbol));
    WF_TRY(locate(o, &symbol, &to));
    uint32_t type = ELF64_R_TYPE(r->r_info);
    size_t bytes = type == WF_RELOCATION_ABS64 || type == WF_RELOCATION_REL64 ? 8 : 4;
    if (!wf_within(r->r_offset, bytes, wf_elf_section(&o->elf, section).bytes.length))
        return wf_elf_malformed("a relocation lies outside its section");
    uint64_t here = wf_image_address(&l->image, from);
    uint64_t there = wf_image_address(&l->image, to) + (uint64_t)r->r_addend;
    if (type == WF_RELOCATION_ABS64 && (from.section == WF_DATA_REL_RO || from.section == WF_DATA)) {
        pointer_table(l)[l->pointers++] = (Elf64_Rela){here, WF_RELOCATION_RELATIVE64, (int64_t)there};
        return WF_OK;
    }
    if (type != WF_RELOCATION_REL64 && type != WF_RELOCATION_REL32_LO && type != WF_RELOCATION_REL32_HI)
        return wf_fail(WF_ERR_COMPILE,
                       "the device code refers to '%.200s' by relocation %u, which wavefuse cannot link",
                       symbol.name, type);
    uint64_t distance = (there - here) >> (type == WF_RELOCATION_REL32_HI ? 32U : 0U);
    memcpy(wf_image_bytes(&l->image, from), &distance, bytes);
    return WF_OK;
}

static wf_status write_out(linker *l, const object *o)
{
    for (size_t i = 0; i < o->elf.header.e_shnum; i++) {
        wf_bytes contents = wf_elf_section(&o->elf, i).bytes;
        if (o->places[i].section != WF_NO_SECTION && contents.length)
            memcpy(wf_image_bytes(&l->image, o->places[i]), contents.at, contents.length);
    }
    return each_relocation(l, o, relocate);
}

static int by_address(const void *first, const void *second)
{
    const Elf64_Rela *a = first, *b = second;
    return (a->r_offset > b->r_offset) - (a->r_offset < b->r_offset);
}

static wf_status link_files(linker *l, const wf_bytes *files, size_t count, wf_arena *arena)
{
    object *objects = WF_NEW(&l->scratch, object, count);
    for (size_t i = 0; i < count; i++)
        WF_TRY(take_in(l, files[i], &objects[i]));
    WF_TRY(wf_image_create(&l->image, arena));
    for (size_t i = 0; i < count; i++)
        WF_TRY(write_out(l, &objects[i]));
    qsort(pointer_table(l), l->pointers, sizeof(Elf64_Rela), by_address);
    return WF_OK;
}

static wf_status catching_failed_allocation(linker *l, const wf_bytes *files, size_t count, wf_arena *arena)
{
    if (setjmp(l->out_of_memory))
        return wf_out_of_memory();
    return link_files(l, files, count, arena);
}

wf_status wf_link(const wf_bytes *objects, size_t count, wf_arena *arena, wf_bytes *linked)
{
    linker l = {.scratch.on_failure = &l.out_of_memory, .image.scratch = &l.scratch};
    wf_status status = catching_failed_allocation(&l, objects, count, arena);
    wf_arena_free(&l.scratch);
    *linked = status == WF_OK ? (wf_bytes){l.image.file, l.image.length} : (wf_bytes){0};
    return status;
}
