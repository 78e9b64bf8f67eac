#include "emit/llvm/image.h"

#include <stdlib.h>
#include <string.h>

enum { A = SHF_ALLOC, AX = SHF_ALLOC | SHF_EXECINSTR, AW = SHF_ALLOC | SHF_WRITE };
typedef enum { UNLOADED, READ_ONLY, CODE, RELOCATED, WRITABLE } segment;
enum { MAX_SEGMENTS = 9, MAX_TAGS = 11, BLOOM_BITS_PER_SYMBOL = 12, BLOOM_SHIFT = 26 };

static const struct {
    char name[13];
    uint8_t segment, flags, entry_bytes, link;
    uint32_t type;
} kinds[WF_IMAGE_SECTIONS] = {
    [WF_NOTE] = {".note", READ_ONLY, A, 0, 0, SHT_NOTE},
    [WF_DYNSYM] = {".dynsym", READ_ONLY, A, sizeof(Elf64_Sym), WF_DYNSTR, SHT_DYNSYM},
    [WF_GNU_HASH] = {".gnu.hash", READ_ONLY, A, 0, WF_DYNSYM, SHT_GNU_HASH},
    [WF_HASH] = {".hash", READ_ONLY, A, sizeof(uint32_t), WF_DYNSYM, SHT_HASH},
    [WF_DYNSTR] = {".dynstr", READ_ONLY, A, 0, 0, SHT_STRTAB},
    [WF_RELA_DYN] = {".rela.dyn", READ_ONLY, A, sizeof(Elf64_Rela), WF_DYNSYM, SHT_RELA},
    [WF_RODATA] = {".rodata", READ_ONLY, A, 0, 0, SHT_PROGBITS},
    [WF_TEXT] = {".text", CODE, AX, 0, 0, SHT_PROGBITS},
    [WF_DATA_REL_RO] = {".data.rel.ro", RELOCATED, AW, 0, 0, SHT_PROGBITS},
    [WF_DYNAMIC] = {".dynamic", RELOCATED, AW, sizeof(Elf64_Dyn), WF_DYNSTR, SHT_DYNAMIC},
    [WF_DATA] = {".data", WRITABLE, AW, 0, 0, SHT_PROGBITS},
    [WF_BSS] = {".bss", WRITABLE, AW, 0, 0, SHT_NOBITS},
    [WF_SYMTAB] = {".symtab", UNLOADED, 0, sizeof(Elf64_Sym), WF_STRTAB, SHT_SYMTAB},
    [WF_SHSTRTAB] = {".shstrtab", UNLOADED, 0, 0, 0, SHT_STRTAB},
    [WF_STRTAB] = {".strtab", UNLOADED, 0, 0, 0, SHT_STRTAB},
};

static uint64_t align_up(uint64_t value, uint64_t alignment) { return (value + alignment - 1) & -alignment; }

/* Allocations of the arena are aligned, and so is each section within the file. */
static void *start_of(const wf_image *image, wf_image_section section)
{
    return wf_image_bytes(image, (wf_image_place){section, 0});
}

wf_image_place wf_image_reserve(wf_image *image, wf_image_section section, uint64_t bytes, uint64_t alignment)
{
    Elf64_Shdr *header = &image->sections[section];
    wf_image_place place = {section, align_up(header->sh_size, alignment)};
    header->sh_size = place.offset + bytes;
    if (alignment > header->sh_addralign)
        header->sh_addralign = alignment;
    return place;
}

/* ---- Symbols ---- */

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = (hash * 33) + (unsigned char)*name;
    return hash;
}

static uint32_t system_v_hash(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++) {
        hash = (hash << 4U) + (unsigned char)*name;
        hash = (hash ^ ((hash >> 24U) & 0xF0U)) & 0x0FFFFFFFU;
    }
    return hash;
}

void wf_image_export(wf_image *image, const wf_object_symbol *symbol, wf_image_place place)
{
    if (!image->symbols.count)
        wf_image_reserve(image, WF_DYNSTR, 1, 1); /* the empty name */
    wf_image_symbol *added = WF_PUSH(image->scratch, image->symbols);
    *added = (wf_image_symbol){symbol->name, symbol->entry, place, gnu_hash(symbol->name), 0};
    added->entry.st_name = (uint32_t)wf_image_reserve(image, WF_DYNSTR, strlen(symbol->name) + 1, 1).offset;
}

static uint32_t bucket_count(const wf_image *image)
{
    return image->symbols.count < 4 ? 1 : image->symbols.count / 4;
}

static uint32_t bloom_words(const wf_image *image)
{
    uint32_t words = 1;
    while (words <= (uint64_t)image->symbols.count * BLOOM_BITS_PER_SYMBOL / 64)
        words *= 2;
    return words;
}

static void write_symbols(const wf_image *image, wf_image_section table, wf_image_section strings)
{
    Elf64_Sym *entry = start_of(image, table);
    for (uint32_t i = 0; i < image->symbols.count; i++) {
        const wf_image_symbol *symbol = &image->symbols.at[i];
        *++entry = symbol->entry;
        entry->st_shndx = image->numbers[symbol->place.section];
        entry->st_value = wf_image_address(image, symbol->place);
        memcpy((char *)start_of(image, strings) + entry->st_name, symbol->name, strlen(symbol->name) + 1);
    }
}

static int by_bucket(const void *first, const void *second)
{
    const wf_image_symbol *a = first, *b = second;
    if (a->bucket != b->bucket)
        return a->bucket < b->bucket ? -1 : 1;
    return (a->entry.st_name > b->entry.st_name) - (a->entry.st_name < b->entry.st_name);
}

/* Sorts the symbols, since those of a bucket must be neighbours. */
static void write_gnu_hash(wf_image *image)
{
    wf_image_symbol *symbols = image->symbols.at;
    uint32_t count = image->symbols.count, buckets = bucket_count(image), words = bloom_words(image);
    for (uint32_t i = 0; i < count; i++)
        symbols[i].bucket = symbols[i].hash % buckets;
    qsort(symbols, count, sizeof *symbols, by_bucket);
    const uint32_t head[] = {buckets, 1, words, BLOOM_SHIFT};
    uint64_t *bloom = mempcpy(start_of(image, WF_GNU_HASH), head, sizeof head);
    uint32_t *first = (uint32_t *)(bloom + words), *chain = first + buckets;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t hash = symbols[i].hash, bucket = symbols[i].bucket;
        bloom[hash / 64 % words] |= UINT64_C(1) << (hash % 64) | UINT64_C(1) << ((hash >> BLOOM_SHIFT) % 64);
        chain[i] = (hash & ~1U) | (i + 1 == count || symbols[i + 1].bucket != bucket);
        if (!first[bucket])
            first[bucket] = i + 1;
    }
}

/* Equal names meet in a chain. */
static wf_status write_hash(const wf_image *image)
{
    uint32_t count = image->symbols.count + 1, *head = start_of(image, WF_HASH);
    uint32_t *buckets = head + 2, *chain = buckets + count;
    head[0] = head[1] = count;
    for (uint32_t i = 1; i < count; i++) {
        const char *name = image->symbols.at[i - 1].name;
        uint32_t *bucket = &buckets[system_v_hash(name) % count];
        for (uint32_t other = *bucket; other; other = chain[other])
            if (strcmp(name, image->symbols.at[other - 1].name) == 0)
                return wf_fail(WF_ERR_COMPILE, "two kernels both define '%.200s'; make it static", name);
        chain[i] = *bucket;
        *bucket = i;
    }
    return WF_OK;
}

/* ---- Layout ---- */

/* Returns their number, with the zero that ends them. */
static size_t list_tags(const wf_image *image, Elf64_Dyn tags[MAX_TAGS])
{
    enum { RELOCATION_TAGS = 4 };
    const Elf64_Shdr *s = image->sections;
    const Elf64_Dyn all[MAX_TAGS] = {{DT_RELA, {s[WF_RELA_DYN].sh_addr}},
                                     {DT_RELASZ, {s[WF_RELA_DYN].sh_size}},
                                     {DT_RELAENT, {sizeof(Elf64_Rela)}},
                                     {DT_RELACOUNT, {s[WF_RELA_DYN].sh_size / sizeof(Elf64_Rela)}},
                                     {DT_SYMTAB, {s[WF_DYNSYM].sh_addr}},
                                     {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                     {DT_STRTAB, {s[WF_DYNSTR].sh_addr}},
                                     {DT_STRSZ, {s[WF_DYNSTR].sh_size}},
                                     {DT_GNU_HASH, {s[WF_GNU_HASH].sh_addr}},
                                     {DT_HASH, {s[WF_HASH].sh_addr}}};
    size_t skipped = s[WF_RELA_DYN].sh_size ? 0 : RELOCATION_TAGS;
    memcpy(tags, all + skipped, (MAX_TAGS - skipped) * sizeof *all);
    return MAX_TAGS - skipped;
}

static void reserve_tables(wf_image *image)
{
    Elf64_Dyn tags[MAX_TAGS];
    uint64_t count = image->symbols.count;
    wf_image_reserve(image, WF_DYNSYM, (count + 1) * sizeof(Elf64_Sym), 8);
    wf_image_reserve(image, WF_GNU_HASH,
                     4 * (4 + (UINT64_C(2) * bloom_words(image)) + bucket_count(image) + count), 8);
    wf_image_reserve(image, WF_HASH, 4 * (2 + (2 * (count + 1))), 4);
    wf_image_reserve(image, WF_DYNAMIC, list_tags(image, tags) * sizeof *tags, 8);
    wf_image_reserve(image, WF_SYMTAB, (count + 1) * sizeof(Elf64_Sym), 8);
    wf_image_reserve(image, WF_STRTAB, image->sections[WF_DYNSTR].sh_size, 1);
    wf_image_reserve(image, WF_SHSTRTAB, 1, 1);
}

static void number_sections(wf_image *image)
{
    image->header.e_shnum = 1;
    for (wf_image_section i = WF_NOTE; i < WF_IMAGE_SECTIONS; i++) {
        if (!image->sections[i].sh_size)
            continue;
        image->numbers[i] = image->header.e_shnum++;
        image->sections[i].sh_name =
            (uint32_t)wf_image_reserve(image, WF_SHSTRTAB, strlen(kinds[i].name) + 1, 1).offset;
    }
    image->header.e_shstrndx = image->numbers[WF_SHSTRTAB];
}

/* Segments follow each other in the file. Each starts on a new page in memory, at the same place in the page
 * as in the file. */
static void place_sections(wf_image *image)
{
    uint64_t offset = sizeof(Elf64_Ehdr) + (image->header.e_phnum * sizeof(Elf64_Phdr)), address = offset;
    segment current = READ_ONLY;
    for (wf_image_section i = WF_NOTE; i < WF_IMAGE_SECTIONS; i++) {
        Elf64_Shdr *section = &image->sections[i];
        if (!section->sh_size)
            continue;
        bool starts = kinds[i].segment != current;
        current = kinds[i].segment;
        if (starts)
            address = align_up(address, WF_IMAGE_PAGE) + (address % WF_IMAGE_PAGE);
        address = align_up(address, section->sh_addralign);
        if (starts || i != WF_BSS)
            offset = align_up(offset, section->sh_addralign);
        section->sh_addr = current == UNLOADED ? 0 : address;
        section->sh_offset = offset;
        address += section->sh_size;
        offset += i == WF_BSS ? 0 : section->sh_size;
    }
    image->header.e_shoff = align_up(offset, 8);
    image->length = image->header.e_shoff + (image->header.e_shnum * sizeof(Elf64_Shdr));
}

/* ---- Headers ---- */

/* The segment that spans those of the sections from `first` to `last` that are not empty. */
static Elf64_Phdr span(const wf_image *image, uint32_t type, uint32_t flags, wf_image_section first,
                       wf_image_section last)
{
    Elf64_Phdr s = {.p_flags = flags};
    for (wf_image_section i = first; i <= last; i++) {
        const Elf64_Shdr *section = &image->sections[i];
        if (!section->sh_size)
            continue;
        if (!s.p_type) {
            s.p_type = type;
            s.p_offset = section->sh_offset;
            s.p_vaddr = s.p_paddr = section->sh_addr;
            s.p_align = type == PT_LOAD ? WF_IMAGE_PAGE : section->sh_addralign;
        }
        s.p_memsz = section->sh_addr + section->sh_size - s.p_vaddr;
        s.p_filesz = i == WF_BSS ? s.p_filesz : s.p_memsz;
    }
    return s;
}

/* Returns their number, which does not depend on the addresses. */
static uint16_t list_segments(const wf_image *image, Elf64_Phdr segments[MAX_SEGMENTS])
{
    uint64_t table = sizeof(Elf64_Ehdr), table_bytes = image->header.e_phnum * sizeof(Elf64_Phdr);
    Elf64_Phdr read_only = span(image, PT_LOAD, PF_R, WF_NOTE, WF_RODATA);
    uint64_t with_headers = read_only.p_vaddr + read_only.p_memsz;
    Elf64_Phdr relocated = span(image, PT_GNU_RELRO, PF_R, WF_DATA_REL_RO, WF_DYNAMIC);
    relocated.p_memsz = align_up(relocated.p_vaddr + relocated.p_memsz, WF_IMAGE_PAGE) - relocated.p_vaddr;
    relocated.p_align = 1;
    const Elf64_Phdr all[MAX_SEGMENTS] = {{PT_PHDR, PF_R, table, table, table, table_bytes, table_bytes, 8},
                                          {PT_LOAD, PF_R, 0, 0, 0, with_headers, with_headers, WF_IMAGE_PAGE},
                                          span(image, PT_LOAD, PF_R | PF_X, WF_TEXT, WF_TEXT),
                                          span(image, PT_LOAD, PF_R | PF_W, WF_DATA_REL_RO, WF_DYNAMIC),
                                          span(image, PT_LOAD, PF_R | PF_W, WF_DATA, WF_BSS),
                                          span(image, PT_DYNAMIC, PF_R | PF_W, WF_DYNAMIC, WF_DYNAMIC),
                                          relocated,
                                          {.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W},
                                          span(image, PT_NOTE, PF_R, WF_NOTE, WF_NOTE)};
    uint16_t count = 0;
    for (size_t i = 0; i < MAX_SEGMENTS; i++)
        if (all[i].p_type != PT_NULL)
            segments[count++] = all[i];
    return count;
}

static void write_headers(wf_image *image)
{
    image->header.e_type = ET_DYN;
    image->header.e_phoff = sizeof(Elf64_Ehdr);
    image->header.e_phentsize = sizeof(Elf64_Phdr);
    list_segments(image, mempcpy(image->file, &image->header, sizeof image->header));
    for (wf_image_section i = WF_NOTE; i < WF_IMAGE_SECTIONS; i++) {
        Elf64_Shdr section = image->sections[i];
        if (!section.sh_size)
            continue;
        section.sh_type = kinds[i].type;
        section.sh_flags = kinds[i].flags;
        section.sh_entsize = kinds[i].entry_bytes;
        section.sh_link = image->numbers[kinds[i].link];
        section.sh_info = i == WF_DYNSYM || i == WF_SYMTAB; /* the first symbol that is not local */
        memcpy(image->file + image->header.e_shoff + (image->numbers[i] * sizeof section), &section,
               sizeof section);
        memcpy((char *)start_of(image, WF_SHSTRTAB) + section.sh_name, kinds[i].name,
               strlen(kinds[i].name) + 1);
    }
}

wf_status wf_image_create(wf_image *image, wf_arena *arena)
{
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!image->symbols.count)
        return wf_fail(WF_ERR_COMPILE, "there is no kernel to link");
    reserve_tables(image);
    number_sections(image);
    image->header.e_phnum = list_segments(image, segments);
    place_sections(image);
    image->file = wf_arena_alloc(arena, image->length, 1);
    if (!image->file)
        return wf_out_of_memory();
    write_headers(image);
    list_tags(image, start_of(image, WF_DYNAMIC));
    write_symbols(image, WF_SYMTAB, WF_STRTAB); /* while they are still in the kernels' order */
    write_gnu_hash(image);
    write_symbols(image, WF_DYNSYM, WF_DYNSTR);
    return write_hash(image);
}
