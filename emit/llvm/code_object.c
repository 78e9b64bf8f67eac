#include "emit/llvm/code_object.h"

#include <string.h>

#include "base/metadata.h"

/* From LLVM's AMDGPUUsage. */
enum { ABI_VERSION_5 = 3 };

/* A descriptor's symbol is the kernel's name and ".kd". */
static bool describes(const wf_kernel_metadata *kernel, const char *name)
{
    return strncmp(kernel->symbol, name, strlen(name)) == 0 &&
           strcmp(kernel->symbol + strlen(name), ".kd") == 0;
}

static wf_status read_resources(const wf_elf *elf, wf_arena *arena, wf_kernel_info *info)
{
    wf_metadata kernels;
    WF_TRY(wf_read_metadata(elf, arena, &kernels));
    uint32_t found = 0;
    while (found < kernels.count && !describes(&kernels.at[found], info->name))
        found++;
    if (found == kernels.count)
        return wf_fail(WF_ERR_COMPILE, "LLVM's object does not describe %s", info->name);
    const wf_kernel_metadata *kernel = &kernels.at[found];
    for (uint32_t i = 0; i < kernel->argument_count; i++)
        if (kernel->arguments[i].hidden)
            return wf_fail(
                WF_ERR_COMPILE,
                "%s needs hidden arguments; device code must not use printf, malloc or the grid's size",
                info->name);
    info->vgprs = (int)kernel->vgprs;
    info->sgprs = (int)kernel->sgprs;
    info->lds_bytes = (int)kernel->lds_bytes;
    info->scratch_bytes = (int)kernel->scratch_bytes;
    return WF_OK;
}

/* Counts the functions, and gives the size of the one called `name`. Every symbol must be defined. */
static wf_status count_functions(const wf_elf *elf, const char *name, size_t *functions, int *code_bytes)
{
    wf_section symbols = wf_elf_find_section(elf, SHT_SYMTAB);
    *functions = 0;
    for (size_t i = 1; i < wf_symbol_count(&symbols); i++) {
        wf_object_symbol symbol;
        WF_TRY(wf_elf_symbol(elf, &symbols, i, &symbol));
        if (symbol.entry.st_shndx == SHN_UNDEF)
            return wf_fail(WF_ERR_COMPILE, "the device code uses '%.200s', which is not defined",
                           symbol.name);
        *functions += symbol.code.length != 0;
        if (strcmp(symbol.name, name) == 0)
            *code_bytes = (int)symbol.code.length;
    }
    return WF_OK;
}

wf_status wf_read_kernel_info(wf_bytes object, wf_kernel_info *info)
{
    wf_elf elf;
    size_t functions = 0;
    WF_TRY(wf_elf_open(object, &elf));
    WF_TRY(count_functions(&elf, info->name, &functions, &info->code_bytes));
    wf_arena arena = {0};
    wf_status status = read_resources(&elf, &arena, info);
    wf_arena_free(&arena);
    return status;
}

wf_status wf_check_code_object(wf_bytes file, const wf_target *target, size_t kernel_count)
{
    wf_elf elf;
    if (wf_elf_open(file, &elf) != WF_OK || elf.header.e_type != ET_DYN ||
        elf.header.e_ident[EI_ABIVERSION] != ABI_VERSION_5 ||
        (elf.header.e_flags & WF_ELF_MACHINE_MASK) != target->elf_machine)
        return wf_fail(WF_ERR_COMPILE, "the linker's result is not a version 5 code object for %s",
                       target->name);
    size_t functions = 0;
    int code_bytes = 0;
    WF_TRY(count_functions(&elf, "", &functions, &code_bytes));
    if (functions != kernel_count)
        return wf_fail(WF_ERR_COMPILE, "the linker's result holds %zu kernels, not %zu", functions,
                       kernel_count);
    return WF_OK;
}
