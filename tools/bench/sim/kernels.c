/* kernels.c: what bench_sim runs. Ordinary kernels, compiled by clang for each chip, in blocks of 256. */
#define KERNEL __attribute__((amdgpu_kernel, visibility("default"))) void
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))

enum { BLOCK = 256, TILE = 16, DEPTH = 256 };

typedef float float4 __attribute__((ext_vector_type(4)));
typedef _Float16 half4 __attribute__((ext_vector_type(4)));

static unsigned thread(void) { return __builtin_amdgcn_workitem_id_x(); }
static unsigned group(void) { return __builtin_amdgcn_workgroup_id_x(); }

static void barrier(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

/* Almost all memory traffic, in very short waves. */
KERNEL axpy(const GLOBAL float4 *x, GLOBAL float4 *y)
{
    unsigned i = group() * BLOCK + thread();
    y[i] += 0.5F * x[i];
}

/* f16 conversions, exponentials and IEEE division. */
KERNEL swiglu(const GLOBAL half4 *x, GLOBAL half4 *y)
{
    unsigned i = group() * BLOCK + thread();
    float4 gate = __builtin_convertvector(x[2 * i], float4),
           up = __builtin_convertvector(x[2 * i + 1], float4);
    y[i] = __builtin_convertvector(gate / (1 + __builtin_elementwise_exp(-gate)) * up, half4);
}

/* A reduction across lanes, then across waves. */
KERNEL rmsnorm(const GLOBAL float4 *x, GLOBAL float4 *y)
{
    SHARED float partial[BLOCK / 32];
    unsigned i = group() * BLOCK + thread();
    float4 value = x[i], square = value * value;
    float sum = square.x + square.y + square.z + square.w;
    for (unsigned step = 1; step < 32; step *= 2) {
        int other = __builtin_amdgcn_ds_bpermute((int)(4 * (thread() ^ step)), __builtin_bit_cast(int, sum));
        sum += __builtin_bit_cast(float, other);
    }
    if (thread() % 32 == 0)
        partial[thread() / 32] = sum;
    barrier();
    sum = 0;
    for (unsigned part = 0; part < BLOCK / 32; part++)
        sum += partial[part];
    y[i] = value / __builtin_sqrtf(sum / (4 * BLOCK) + 1e-6F);
}

/* Tiles staged in LDS. */
KERNEL matmul(const GLOBAL float *x, GLOBAL float *y)
{
    SHARED float a[TILE][TILE];
    SHARED float b[TILE][TILE];
    unsigned row = thread() / TILE, column = thread() % TILE;
    const GLOBAL float *left = x + group() / TILE * TILE * DEPTH, *right = x + group() % TILE * TILE;
    float sum = 0;
    for (unsigned first = 0; first < DEPTH; first += TILE) {
        a[row][column] = left[row * DEPTH + first + column];
        b[row][column] = right[(first + row) * DEPTH + column];
        barrier();
        for (unsigned k = 0; k < TILE; k++)
            sum += a[row][k] * b[k][column];
        barrier();
    }
    y[group() * BLOCK + thread()] = sum;
}
