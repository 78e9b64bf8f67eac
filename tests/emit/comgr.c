/* comgr.c: linking through comgr, and what comgr reads in the files that we link ourselves. */
#include <amd_comgr.h>
#include <dlfcn.h>
#include <elf.h>
#include <malloc.h>

#include "base/text.h"
#include "emit/unit.h"
#include "tests/emit/alone.h"
#include "tests/emit/faulty_comgr.h"

enum { VIA_COMGR = WF_LINK_WITH_COMGR };

/* ---- A comgr that is missing or goes wrong ---- */

static void missing(void)
{
    setenv("WAVEFUSE_COMGR_LIBRARY", "/nonexistent/comgr.so", 1);
    refused(ONE_KERNEL, "gfx942", VIA_COMGR, WF_ERR_LIBRARY, "cannot open comgr");
    setenv("WAVEFUSE_COMGR_LIBRARY", "libm.so.6", 1);
    refused(ONE_KERNEL, "gfx942", VIA_COMGR, WF_ERR_LIBRARY, "lacks amd_comgr_");
    unsetenv("WAVEFUSE_COMGR_LIBRARY");
    adds_one(VIA_COMGR);
}

static void no_temporary_folder(void)
{
    setenv("TMPDIR", "/dev/null/none", 1);
    refused(ONE_KERNEL, "gfx942", VIA_COMGR, WF_ERR_COMPILE, "TMPDIR");
    unsetenv("TMPDIR");
    adds_one(VIA_COMGR);
}

/* Its file name makes it pass for the host's own copy. */
static faulty_comgr_state *load_faulty_comgr(void)
{
    return dlsym(dlopen(FAULTY_COMGR, RTLD_NOW | RTLD_LOCAL), "faulty_comgr");
}

static void faults(void)
{
    faulty_comgr_state *comgr = load_faulty_comgr();
    long call = 1;
    for (;; call++) {
        comgr->failing_call = call;
        wf_status status = compile(TWO_KERNELS, "gfx1151", VIA_COMGR, NULL);
        CHECK_EQ(comgr->live_handles, 0);
        CHECK_EQ(status, comgr->failing_call ? WF_OK : WF_ERR_COMPILE);
        if (comgr->failing_call)
            break;
        CHECK_CONTAINS(wf_last_error(), "comgr failed");
    }
    CHECK_EQ(call, 13); /* 4 for the kernels' one object, and 8 for the link */
    CHECK_CONTAINS(comgr->first_isa, "amdgcn-amd-amdhsa--gfx1151");
    comgr->failing_call = 0;
    const size_t checked[] = {EI_ABIVERSION, offsetof(Elf64_Ehdr, e_type), offsetof(Elf64_Ehdr, e_flags),
                              offsetof(Elf64_Ehdr, e_shoff) + 5};
    for (size_t i = 0; i < COUNT(checked); i++) {
        comgr->damaged_at = checked[i];
        refused(ONE_KERNEL, "gfx942", VIA_COMGR, WF_ERR_COMPILE, "linker's result");
    }
}

static void versions(void)
{
    faulty_comgr_state *comgr = load_faulty_comgr();
    comgr->major = 4;
    refused(ONE_KERNEL, "gfx942", VIA_COMGR, WF_ERR_LIBRARY, "comgr 4.0 is not supported");
    comgr->major = 3;
    adds_one(VIA_COMGR);
}

/* ---- Metadata, as HIP learns it from comgr ---- */

typedef amd_comgr_metadata_node_t node;

static void *find(const char *name)
{
    static void *library;
    const char *named = getenv("WAVEFUSE_COMGR_LIBRARY");
    if (!library)
        library = dlopen(named ? named : REAL_COMGR, RTLD_NOW | RTLD_LOCAL);
    return dlsym(library, name);
}
#define COMGR(name, ...) CHECK_EQ(((__typeof__(&amd_comgr_##name))find("amd_comgr_" #name))(__VA_ARGS__), 0)

static void print_node(node tree, wf_text *out);

static amd_comgr_status_t print_pair(node key, node value, void *out)
{
    print_node(key, out);
    print_node(value, out);
    return AMD_COMGR_STATUS_SUCCESS;
}

/* Each key and value, with a space after it. */
static void print_node(node tree, wf_text *out)
{
    char word[256] = "";
    size_t count = 0;
    amd_comgr_metadata_kind_t kind = AMD_COMGR_METADATA_KIND_NULL;
    COMGR(get_metadata_kind, tree, &kind);
    if (kind == AMD_COMGR_METADATA_KIND_MAP) {
        COMGR(iterate_map_metadata, tree, print_pair, out);
    } else if (kind == AMD_COMGR_METADATA_KIND_LIST) {
        COMGR(get_metadata_list_size, tree, &count);
        for (size_t i = 0; i < count; i++) {
            node item;
            COMGR(index_list_metadata, tree, i, &item);
            print_node(item, out);
            COMGR(destroy_metadata, item);
        }
    } else {
        COMGR(get_metadata_string, tree, &count, NULL);
        if (CHECK(count <= sizeof word))
            COMGR(get_metadata_string, tree, &count, word);
        wf_text_printf(out, "%s ", word);
    }
}

static char *metadata_of(wf_program *program)
{
    char *code = NULL;
    size_t length = 0;
    amd_comgr_data_t data;
    node root;
    wf_text out = {0};
    CHECK_EQ(wf_show(program, NULL, 0, WF_VIEW_CODE, &code, &length), WF_OK);
    CHECK_EQ(code[EI_ABIVERSION], 3);
    COMGR(create_data, AMD_COMGR_DATA_KIND_EXECUTABLE, &data);
    COMGR(set_data, data, length, code);
    COMGR(get_data_metadata, data, &root);
    print_node(root, &out);
    COMGR(destroy_metadata, root);
    COMGR(release_data, data);
    wf_free(code);
    return wf_text_take(&out);
}

/* The keys of a kernel are sorted, so these come in this order. */
static void check_lists_every_kernel(const char *metadata, wf_program *program, size_t kernels)
{
    wf_program_info *info = NULL;
    CHECK_EQ(wf_inspect(program, NULL, 0, &info), WF_OK);
    CHECK_EQ(info->launch_count, kernels);
    for (size_t i = 0; metadata && i < info->launch_count; i++) {
        const wf_launch_info *launch = info->launches[i];
        char parts[3][256];
        sprintf(parts[0], ".group_segment_fixed_size %u ", launch->lds_bytes);
        sprintf(parts[1], ".symbol %.200s.kd ", launch->kernel);
        sprintf(parts[2], ".vgpr_count %u ", launch->vgprs);
        for (size_t k = 0; metadata && k < COUNT(parts); k++) {
            metadata = strstr(metadata, parts[k]);
            CHECKF(metadata, "kernel %zu lacks %s", i, parts[k]);
        }
    }
    wf_free(info);
}

/* Gives the programs that were linked in memory and through comgr. */
static void link_both_ways(const char *text, const char *target, uint32_t flags, size_t kernels,
                           wf_program *programs[2])
{
    char *metadata[2];
    for (int i = 0; i < 2; i++) {
        if (!CHECKF(compile(text, target, flags | (i ? VIA_COMGR : 0), &programs[i]) == WF_OK, "%s",
                    wf_last_error()))
            exit(1);
        metadata[i] = metadata_of(programs[i]);
        check_lists_every_kernel(metadata[i], programs[i], kernels);
    }
    CHECK(strcmp(metadata[0], metadata[1]) == 0 && !strstr(metadata[0], "hidden_"));
    free(metadata[0]);
    free(metadata[1]);
}

static void same_metadata(void)
{
    static const char *const targets[] = {"gfx942", "gfx90a", "gfx1151"};
    for (size_t i = 0; i < COUNT(targets); i++) {
        wf_program *programs[2];
        link_both_ways(TWO_KERNELS, targets[i], 0, 2, programs);
        wf_program_free(programs[0]);
        wf_program_free(programs[1]);
    }
}

/* Given more than 257 objects at once, comgr reads freed memory, which M_PERTURB spoils. A kernel that is
 * compiled before the next begins has an object of its own. */
static void many_objects(void)
{
    enum { OBJECTS = 260 };
    static char names[OBJECTS][16];
    uint32_t numbers[OBJECTS];
    const wf_target *target;
    wf_unit *unit;
    mallopt(M_PERTURB, 165);
    CHECK_EQ(wf_find_target("gfx942", &target), WF_OK);
    CHECK_EQ(wf_unit_new(target, VIA_COMGR, false, &unit), WF_OK);
    for (uint32_t i = 0; i < OBJECTS; i++) {
        wf_builder *b;
        sprintf(names[i], "empty_%u", numbers[i] = i);
        CHECK_EQ(wf_unit_begin_kernel(unit, &(wf_kernel_signature){.name = names[i], .block = 64}, &b),
                 WF_OK);
        CHECK_EQ(wf_unit_end_kernel(unit, b), WF_OK);
        CHECK_EQ(wf_unit_compile(unit), WF_OK);
    }
    wf_executable linked = {.kernels.count = OBJECTS};
    CHECKF(wf_unit_link(unit, numbers, &linked) == WF_OK, "%s", wf_last_error());
    wf_arena_free(&linked.arena);
    wf_unit_free(unit);
}

static void many_kernels(void)
{
    enum { KERNELS = 260 };
    wf_text text = {0};
    wf_text_printf(&text, "v0 = input i32[1]\n");
    for (int i = 1; i <= KERNELS; i++)
        wf_text_printf(&text, "v%d = add(v%d, %d)\n", i, i - 1, i);
    wf_text_printf(&text, "output v%d\n", KERNELS);
    wf_program *programs[2];
    wf_device *device = NULL;
    link_both_ways(text.data, "gfx942", WF_UNFUSED, KERNELS, programs);
    CHECK_EQ(wf_device_open("sim:gfx942", &device), WF_OK);
    for (int i = 0; i < 2; i++) {
        _Alignas(16) int32_t x = 7;
        _Alignas(16) int32_t y = 0;
        wf_launch_args args = {.size = sizeof args, .buffers = (void *[]){&x, &y}, .buffer_count = 2};
        CHECK_EQ(wf_launch(programs[i], device, &args), WF_OK);
        CHECK_EQ(y, 7 + KERNELS * (KERNELS + 1) / 2);
        wf_program_free(programs[i]);
    }
    wf_device_close(device);
    wf_text_free(&text);
}

int main(void)
{
    if (!getenv("WAVEFUSE_COMGR_LIBRARY")) {
        RUN(missing);
        RUN(faults);
        RUN(versions);
    }
    RUN(no_temporary_folder);
    RUN(same_metadata);
    RUN(many_objects);
    RUN(many_kernels);
    return check_status();
}
