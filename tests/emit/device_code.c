/* device_code.c: an intrinsic's bitcode is inlined whatever its shape, or refused with the reason. */
#include "tests/emit/harness.h"

extern const wf_bitcode entries_bitcode[];
extern const int entries_bitcode_count;

enum { WIDTH = 64 };

static wf_status infer(const wf_intrinsic_call *call, wf_tensor_type *result, char *why, size_t why_bytes)
{
    (void)why, (void)why_bytes;
    *result = call->operands[0];
    return WF_OK;
}

static wf_status reference(const wf_intrinsic_call *call, const void *const *operands, void *result)
{
    (void)call, (void)operands, (void)result;
    return WF_ERR_UNSUPPORTED;
}

static void geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *result)
{
    *result = (wf_intrinsic_geometry){.entry = call->user, .groups = 1, .block = WIDTH};
}

/* Without an entry it is pointwise. */
static void enrol(const char *name, const char *entry, const wf_bitcode *bitcode, int count)
{
    wf_intrinsic intrinsic = {.size = sizeof intrinsic,
                              .name = name,
                              .operand_count = 2,
                              .user = (void *)entry,
                              .infer = infer,
                              .reference = reference,
                              .geometry = entry ? geometry : NULL,
                              .bitcode = bitcode,
                              .bitcode_count = count};
    CHECKF(wf_register_intrinsic(&intrinsic) == WF_OK, "%s", wf_last_error());
}

static void check_adds(const char *entry)
{
    number want[WIDTH];
    array inputs[] = {new_array(WF_F32, 1, WIDTH), new_array(WF_BF16, 1, WIDTH)};
    for (size_t i = 0; i < WIDTH; i++) {
        set(inputs[0], i, (number)i);
        set(inputs[1], i, 100);
        want[i] = (number)i + 100;
    }
    char expression[64];
    sprintf(expression, "%s(a, b)", entry);
    enrol(entry, entry, entries_bitcode, entries_bitcode_count);
    for (const char *const *device = devices(); *device; device++)
        EXPECT((setting){.device = *device}, expression, inputs, 2, want);
    free(inputs[0].bytes);
    free(inputs[1].bytes);
}

static void check_refused(const char *name, const char *entry, wf_bitcode bitcode, const char *words)
{
    char text[128];
    sprintf(text, "a = input f32[64]\ny = %s(a, a)\noutput y\n", name);
    bitcode.target = "gfx942";
    enrol(name, entry, &bitcode, 1);
    wf_trace *trace = NULL;
    wf_program *program = NULL;
    CHECK_EQ(wf_trace_parse(text, strlen(text), "test", &trace), WF_OK);
    CHECKF(wf_compile(trace, NULL, &program) == WF_ERR_COMPILE, "%s", name);
    CHECK_CONTAINS(wf_last_error(), words);
    wf_program_free(program);
    wf_trace_free(trace);
}

/* What LLVM held when it gave up cannot be released. */
const char *__lsan_default_suppressions(void); // NOLINT(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:libLLVM\nleak:libstdc++";
}

int main(void)
{
    static const struct {
        const char *entry, *words;
    } faults[] = {
        {"absent", "does not define"},
        {"wrong_signature", "void entry(wf_kernel)"},
        {"no_such_operand", "below the operand count"},
        {"varying_operand", "must be a constant"},
        {"no_such_param", "WF_MAX_INTRINSIC_PARAMS"},
        {"calls_undefined", "calls 'elsewhere'"},
        {"reads_undefined", "undefined_table"},
        {"recurses", "recursive"},
        {"needs_hidden_arguments", "hidden arguments"},
        {"lacks_instruction", "LLVM cannot compile this for gfx942"},
    };
    wf_bitcode right = entries_bitcode[0], other_chip = entries_bitcode[1];
    for (size_t i = 0; i < COUNT(faults); i++)
        check_refused(faults[i].entry, faults[i].entry, right, faults[i].words);
    check_refused("wrong_pointwise", NULL, right, "must take and return");
    check_refused("text", "f", (wf_bitcode){NULL, "not bitcode!", 12}, "is not bitcode");
    check_refused("cut_short", "f", (wf_bitcode){NULL, right.bytes, right.length / 8 * 4}, "is not bitcode");
    check_refused("other_chip", "has_control_flow", other_chip, "compiled for gfx90a");
    check_adds("loops_over_operands");
    check_adds("has_control_flow");
    check_adds("multiplies_40_bits");
    return check_status();
}
