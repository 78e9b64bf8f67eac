/* bundle.c: whether HIP would accept an image for a device. The rules are those of Isa::isCompatible and
 * getElfSize in ROCm's clr; the ELF flags are in LLVM's AMDGPUUsage. */
#include <string.h>

#include "base/elf.h"
#include "runtime/hipsim/state.h"

enum { XNACK_SHIFT = 8, SRAMECC_SHIFT = 10 };
enum { FEATURE_UNSUPPORTED, FEATURE_ANY, FEATURE_OFF, FEATURE_ON };
enum { ABI_CODE_OBJECT_V4 = 2, ABI_CODE_OBJECT_V6 = 4 };

static const char bundle_magic[] = "__CLANG_OFFLOAD_BUNDLE__";

static bool starts_with(wf_bytes v, const char *magic)
{
    return v.length >= strlen(magic) && strncmp(v.at, magic, strlen(magic)) == 0;
}

static bool feature_matches(unsigned flags, int shift, bool on)
{
    unsigned wanted = flags >> shift & 3;
    return wanted <= FEATURE_ANY || wanted == (on ? FEATURE_ON : FEATURE_OFF);
}

static wf_hip_error check_header(const Elf64_Ehdr *header, const wf_hipsim_device *device)
{
    unsigned abi = header->e_ident[EI_ABIVERSION], flags = header->e_flags;
    if (header->e_type != ET_DYN)
        return FAIL(wf_hipErrorInvalidImage, "the code object is not linked");
    if (abi < ABI_CODE_OBJECT_V4 || abi > ABI_CODE_OBJECT_V6)
        return FAIL(wf_hipErrorInvalidImage, "code object version %u is not one of 4 to 6", abi + 2);
    if ((flags & WF_ELF_MACHINE_MASK) != device->chip->elf_machine ||
        !feature_matches(flags, XNACK_SHIFT, device->xnack) ||
        !feature_matches(flags, SRAMECC_SHIFT, device->sramecc))
        return FAIL(wf_hipErrorNoBinaryForGpu, "the code object (e_flags %#x) is not for %s", flags,
                    device->id);
    return wf_hipSuccess;
}

/* hipModuleLoadData is given no length: the section headers are all there is to go by. */
static wf_hip_error measure_elf(wf_bytes v, const wf_hipsim_device *device, size_t *bytes)
{
    wf_elf elf;
    if (!starts_with(v, ELFMAG))
        return FAIL(wf_hipErrorInvalidImage,
                    "the image is neither an ELF file nor an uncompressed offload bundle");
    if (wf_elf_open(v, &elf) != WF_OK)
        return FAIL(wf_hipErrorInvalidImage, "%s", wf_last_error());
    *bytes = elf.extent;
    return check_header(&elf.header, device);
}

wf_hip_error wf_hipsim_select_code(const char *image, size_t limit, const wf_hipsim_device *device,
                                   const char **code, size_t *bytes)
{
    wf_bytes v = {image, limit};
    *code = image;
    if (!starts_with(v, bundle_magic))
        return measure_elf(v, device, bytes);

    uint64_t count, at = strlen(bundle_magic);
    if (!wf_bytes_read(v, at, &count, sizeof count))
        return FAIL(wf_hipErrorInvalidImage, "the bundle is cut short");
    for (at += sizeof count; count--;) {
        struct {
            uint64_t offset, bytes, name_bytes;
        } entry;
        if (!wf_bytes_read(v, at, &entry, sizeof entry) || !wf_within(entry.offset, entry.bytes, limit) ||
            !wf_within(at + sizeof entry, entry.name_bytes, limit))
            return FAIL(wf_hipErrorInvalidImage, "the bundle is cut short");
        at += sizeof entry + entry.name_bytes;
        *code = image + entry.offset;
        if (!measure_elf((wf_bytes){*code, entry.bytes}, device, bytes))
            return wf_hipSuccess;
    }
    return FAIL(wf_hipErrorNoBinaryForGpu, "the bundle has no code object for %s", device->id);
}
