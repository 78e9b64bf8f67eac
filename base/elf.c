#include "base/elf.h"

#include <string.h>

wf_status wf_elf_malformed(const char *what)
{
    return wf_fail(WF_ERR_FORMAT, "not a sound AMDGPU code object: %s", what);
}

bool wf_bytes_read(wf_bytes bytes, uint64_t offset, void *to, size_t size)
{
    if (!wf_within(offset, size, bytes.length))
        return false;
    memcpy(to, bytes.at + offset, size);
    return true;
}

static bool read_entry(wf_bytes bytes, uint64_t table, size_t index, void *entry, size_t size)
{
    return table <= bytes.length && index < (bytes.length - table) / size &&
           wf_bytes_read(bytes, table + (index * size), entry, size);
}

static wf_status measure(wf_elf *elf)
{
    const Elf64_Ehdr *header = &elf->header;
    elf->extent = header->e_shnum ? header->e_shoff + (header->e_shnum * sizeof(Elf64_Shdr)) : sizeof *header;
    for (size_t i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section;
        if (!read_entry(elf->file, header->e_shoff, i, &section, sizeof section))
            return wf_elf_malformed("it is cut short");
        if (section.sh_type == SHT_NOBITS)
            continue;
        if (!wf_within(section.sh_offset, section.sh_size, elf->file.length))
            return wf_elf_malformed("a section lies outside the file");
        if (section.sh_offset + section.sh_size > elf->extent)
            elf->extent = section.sh_offset + section.sh_size;
    }
    return WF_OK;
}

wf_status wf_elf_open(wf_bytes file, wf_elf *elf)
{
    *elf = (wf_elf){.file = file};
    const Elf64_Ehdr *header = &elf->header;
    if (!wf_bytes_read(file, 0, &elf->header, sizeof *header))
        return wf_elf_malformed("it is cut short");
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_ident[EI_DATA] != ELFDATA2LSB)
        return wf_elf_malformed("no little-endian ELF64 header");
    if (header->e_machine != EM_AMDGPU || header->e_ident[EI_OSABI] != WF_OS_ABI_HSA)
        return wf_elf_malformed("its triple is not amdgcn-amd-amdhsa");
    if ((header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)) ||
        header->e_shentsize != sizeof(Elf64_Shdr))
        return wf_elf_malformed("its tables have entries of the wrong size");
    return measure(elf);
}

wf_section wf_elf_section(const wf_elf *elf, size_t index)
{
    wf_section section = {.bytes = {elf->file.at, 0}};
    if (index < elf->header.e_shnum &&
        read_entry(elf->file, elf->header.e_shoff, index, &section.header, sizeof section.header) &&
        section.header.sh_type != SHT_NOBITS)
        section.bytes = (wf_bytes){elf->file.at + section.header.sh_offset, section.header.sh_size};
    return section;
}

wf_section wf_elf_find_section(const wf_elf *elf, uint32_t type)
{
    size_t index = 0;
    while (index < elf->header.e_shnum && wf_elf_section(elf, index).header.sh_type != type)
        index++;
    return wf_elf_section(elf, index);
}

const char *wf_elf_string(const wf_elf *elf, size_t table, uint64_t offset)
{
    wf_bytes strings = wf_elf_section(elf, table).bytes;
    return offset < strings.length && strings.at[strings.length - 1] == '\0' ? strings.at + offset : NULL;
}

wf_status wf_elf_segment(const wf_elf *elf, size_t index, Elf64_Phdr *segment)
{
    if (!read_entry(elf->file, elf->header.e_phoff, index, segment, sizeof *segment))
        return wf_elf_malformed("it is cut short");
    if (segment->p_type == PT_LOAD && !wf_within(segment->p_offset, segment->p_filesz, elf->file.length))
        return wf_elf_malformed("a segment lies outside the file");
    return WF_OK;
}

wf_status wf_elf_symbol(const wf_elf *elf, const wf_section *table, size_t index, wf_object_symbol *symbol)
{
    *symbol = (wf_object_symbol){.name = ""};
    const Elf64_Sym *entry = &symbol->entry;
    if (!read_entry(table->bytes, 0, index, &symbol->entry, sizeof *entry))
        return wf_elf_malformed("it refers to a symbol that is not there");
    const char *name = wf_elf_string(elf, table->header.sh_link, entry->st_name);
    if (!name)
        return wf_elf_malformed("a symbol has no name");
    symbol->name = name;
    if (ELF64_ST_TYPE(entry->st_info) != STT_FUNC)
        return WF_OK;
    wf_section text = wf_elf_section(elf, entry->st_shndx);
    uint64_t offset = entry->st_value - text.header.sh_addr;
    if (wf_within(offset, entry->st_size, text.bytes.length))
        symbol->code = (wf_bytes){text.bytes.at + offset, entry->st_size};
    return WF_OK;
}

bool wf_elf_relocation(const wf_section *table, size_t index, Elf64_Rela *relocation)
{
    return read_entry(table->bytes, 0, index, relocation, sizeof *relocation);
}
