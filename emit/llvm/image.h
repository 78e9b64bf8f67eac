/* image.h: the file that the linker writes. link.c fills its sections from the objects; image.c adds the
 * tables that a loader reads, and gives everything its address.
 *
 * The layout is that of `ld.lld -shared`, which is what comgr runs, so AMD's loader sees nothing new. Only
 * the part that is never loaded differs: it has no comment, no debugging information and no local symbols.
 */
#ifndef WF_EMIT_LLVM_IMAGE_H
#define WF_EMIT_LLVM_IMAGE_H

#include "base/elf.h"
#include "base/memory.h"

/* The sections, in the file's order. Those that stay empty are left out. */
typedef enum {
    WF_NO_SECTION,
    WF_NOTE,
    WF_DYNSYM,
    WF_GNU_HASH,
    WF_HASH,
    WF_DYNSTR,
    WF_RELA_DYN,
    WF_RODATA,
    WF_TEXT,
    WF_DATA_REL_RO,
    WF_DYNAMIC,
    WF_DATA,
    WF_BSS,
    WF_SYMTAB,
    WF_SHSTRTAB,
    WF_STRTAB,
    WF_IMAGE_SECTIONS
} wf_image_section;

enum { WF_IMAGE_PAGE = 4096 };

typedef struct {
    wf_image_section section;
    uint64_t offset;
} wf_image_place;

typedef struct {
    const char *name;
    Elf64_Sym entry;
    wf_image_place place;
    uint32_t hash, bucket; /* in .gnu.hash */
} wf_image_symbol;

/* Start from {0}, with `scratch` set. */
typedef struct {
    wf_arena *scratch; /* has `on_failure` */
    Elf64_Ehdr header; /* the caller copies it from an object */
    Elf64_Shdr sections[WF_IMAGE_SECTIONS];
    uint16_t numbers[WF_IMAGE_SECTIONS]; /* in the file's table */
    WF_ARRAY(wf_image_symbol) symbols;
    char *file;
    size_t length;
} wf_image;

/* First, room is reserved and symbols are exported. `alignment` is a power of two, up to a page. */
wf_image_place wf_image_reserve(wf_image *image, wf_image_section section, uint64_t bytes,
                                uint64_t alignment);
void wf_image_export(wf_image *image, const wf_object_symbol *symbol, wf_image_place place);

/* Then the file is made in `arena`, complete but for the reserved room. */
wf_status wf_image_create(wf_image *image, wf_arena *arena);

static inline uint64_t wf_image_address(const wf_image *image, wf_image_place place)
{
    return image->sections[place.section].sh_addr + place.offset;
}

static inline char *wf_image_bytes(const wf_image *image, wf_image_place place)
{
    return image->file + image->sections[place.section].sh_offset + place.offset;
}

#endif
