/* elf.h: reads AMDGPU objects and code objects. No offset or size in a file is trusted, and the bytes need
 * not be aligned. A damaged file gives WF_ERR_FORMAT. */
#ifndef WF_BASE_ELF_H
#define WF_BASE_ELF_H

#include <elf.h>

#include "base/error.h"

/* From LLVM's AMDGPUUsage. */
enum {
    WF_OS_ABI_HSA = 64,
    WF_ELF_MACHINE_MASK = 0xFF, /* of e_flags */
    WF_RELOCATION_ABS64 = 3,
    WF_RELOCATION_REL64 = 5,
    WF_RELOCATION_REL32_LO = 10,
    WF_RELOCATION_REL32_HI = 11,
    WF_RELOCATION_RELATIVE64 = 13
};

typedef struct {
    const char *at;
    size_t length;
} wf_bytes;

/* Whether `size` bytes at `offset` fit in `length`. */
static inline bool wf_within(uint64_t offset, uint64_t size, uint64_t length)
{
    return offset <= length && size <= length - offset;
}

/* Copies `size` bytes from `offset`, or returns false if they are not all there. */
bool wf_bytes_read(wf_bytes bytes, uint64_t offset, void *to, size_t size);

typedef struct {
    wf_bytes file;
    Elf64_Ehdr header;
    size_t extent; /* the end of the last section or section header */
} wf_elf;

typedef struct {
    Elf64_Shdr header;
    wf_bytes bytes; /* empty for SHT_NOBITS */
} wf_section;

typedef struct {
    Elf64_Sym entry;
    const char *name;
    wf_bytes code; /* empty unless it is a function */
} wf_object_symbol;

/* Checks that the file is for amdgcn-amd-amdhsa, and that all of its sections lie within it. */
wf_status wf_elf_open(wf_bytes file, wf_elf *elf);
/* A section that is not there is empty, and of type SHT_NULL. */
wf_section wf_elf_section(const wf_elf *elf, size_t index);
wf_section wf_elf_find_section(const wf_elf *elf, uint32_t type);
/* The string at `offset` in section `table`, or NULL. */
const char *wf_elf_string(const wf_elf *elf, size_t table, uint64_t offset);
wf_status wf_elf_segment(const wf_elf *elf, size_t index, Elf64_Phdr *segment);

static inline size_t wf_symbol_count(const wf_section *table)
{
    return table->bytes.length / sizeof(Elf64_Sym);
}
wf_status wf_elf_symbol(const wf_elf *elf, const wf_section *table, size_t index, wf_object_symbol *symbol);
/* Returns false past the last. */
bool wf_elf_relocation(const wf_section *table, size_t index, Elf64_Rela *relocation);

/* Fails with WF_ERR_FORMAT, and says what is wrong with the file. */
wf_status wf_elf_malformed(const char *what);

#endif
