/* entries.device.c: device code that is awkward to inline, and device code that breaks a rule. Each kernel
 * entry runs as one workgroup of 64 threads, on two f32 operands of 64 elements. */
#include "wavefuse.h"

void loops_over_operands(wf_kernel k)
{
    float sum = 0;
    for (int operand = 0; operand < 2; operand++)
        sum += wf_load_f32(k, operand, wf_thread(k));
    wf_store_f32(k, wf_thread(k), sum);
}

/* A table in memory, a call, two returns, and a load in a loop that is its own predecessor. */
static const float weights[] = {1, 0.5F, 0.25F, 0.125F, 0.125F};

__attribute__((noinline)) static float weighted(wf_kernel k, int operand, int i)
{
    float sum = 0;
    int turn = 0;
    do
        sum += weights[turn] * wf_load_f32(k, operand, i);
    while (++turn <= (i + 4) % 5);
    return sum / (2 - (turn < 5 ? weights[turn - 1] : 0));
}

void has_control_flow(wf_kernel k)
{
    int i = wf_thread(k);
    if (i % 2) {
        wf_store_f32(k, i, weighted(k, 0, i) + weighted(k, 1, i));
        return;
    }
    wf_store_f32(k, i, wf_load_f32(k, 0, i) + wf_load_f32(k, 1, i));
}

/* A 64-bit product of a factor that is wider than a word, and narrower than two. */
void multiplies_40_bits(wf_kernel k)
{
    int i = wf_thread(k);
    _BitInt(40) sum = (_BitInt(40))(wf_load_f32(k, 0, i) + wf_load_f32(k, 1, i));
    int64_t factor = i + 1, scaled = (sum << 30) / (_BitInt(40))(i / 64 + 1);
    wf_store_f32(k, i, (float)(scaled * factor) / (float)(factor << 30));
}

void wrong_signature(wf_kernel k, int more) { wf_store_f32(k, more, 0); }
void no_such_operand(wf_kernel k) { wf_store_f32(k, 0, wf_load_f32(k, 2, 0)); }
void varying_operand(wf_kernel k) { wf_store_f32(k, 0, wf_load_f32(k, wf_thread(k) % 2, 0)); }
void no_such_param(wf_kernel k) { wf_store_f32(k, wf_param(k, WF_MAX_INTRINSIC_PARAMS), 0); }

float elsewhere(float x);
void calls_undefined(wf_kernel k) { wf_store_f32(k, 0, elsewhere(1)); }

extern const float undefined_table[];
void reads_undefined(wf_kernel k) { wf_store_f32(k, 0, undefined_table[wf_thread(k)]); }

static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
void recurses(wf_kernel k) { wf_store_f32(k, 0, (float)fibonacci(wf_thread(k))); }

void needs_hidden_arguments(wf_kernel k)
{
    __attribute__((address_space(4))) const int *hidden = __builtin_amdgcn_implicitarg_ptr();
    wf_store_f32(k, 0, (float)hidden[0]);
}

/* Only gfx11 has this instruction. */
int mixed_dot(_Bool, int, _Bool, int, int, _Bool) __asm__("llvm.amdgcn.sudot4");
void lacks_instruction(wf_kernel k) { wf_store_f32(k, 0, (float)mixed_dot(1, wf_thread(k), 0, 1, 0, 0)); }

float wrong_pointwise(double a, float b) { return (float)a + b; }
