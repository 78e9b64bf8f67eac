/* The index algebra, against plain integer arithmetic: random formulas keep their value however they are
 * simplified, and the simplifications that fusion and wide accesses rest on do happen. */
#include "plan/index.h"
#include "tests/check.h"

enum { VARIABLES = 3, DIMS = 2, SAMPLES = 16 };

static wf_indices ix;
static uint64_t state = 1;
static int64_t dims[DIMS], variables[VARIABLES];

static int64_t below(int64_t bound)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((state >> 33) % (uint64_t)bound);
}

static int64_t size_value(wf_size size) { return wf_size_at(ix.sizes, size, dims); }

static int64_t evaluate(wf_index x)
{
    int64_t sum = x->offset + size_value(x->shift);
    for (int i = 0; i < x->count; i++) {
        const wf_atom *atom = x->terms[i].atom;
        int64_t value = atom->of ? evaluate(atom->of) / size_value(atom->divisor) : variables[atom->variable];
        sum += size_value(x->terms[i].scale) * (atom->modulus ? value % size_value(atom->modulus) : value);
    }
    return sum;
}

static wf_size random_size(void)
{
    static const int64_t sizes[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 7};
    wf_size size = sizes[below(10)];
    return below(5) ? size : wf_size_mul(ix.sizes, size, wf_size_dim(ix.sizes, (int)below(DIMS)));
}

/* A formula, and the values that it must have at each sample of the variables. */
typedef struct {
    wf_index index;
    int64_t values[SAMPLES];
} formula;

static formula random_formula(const formula *leaves, int depth)
{
    if (depth == 0)
        return leaves[below(VARIABLES)];
    formula f = random_formula(leaves, depth - 1), g = random_formula(leaves, (int)below(depth));
    wf_size size = random_size();
    int64_t kind = below(4), n = size_value(size);
    f.index = kind == 0   ? wf_index_div(&ix, f.index, size)
              : kind == 1 ? wf_index_mod(&ix, f.index, size)
              : kind == 2 ? wf_index_affine(&ix, f.index, 1, size)
                          : wf_index_mul_add(&ix, f.index, size, g.index);
    for (int s = 0; s < SAMPLES; s++) {
        int64_t v = f.values[s];
        f.values[s] = kind == 0 ? v / n : kind == 1 ? v % n : kind == 2 ? v + n : v * n + g.values[s];
    }
    return f;
}

static void random_formulas_keep_their_values(void)
{
    for (int round = 0; round < 4000; round++) {
        formula leaves[VARIABLES];
        for (int d = 0; d < DIMS; d++)
            dims[d] = 1 + below(6);
        for (int v = 0; v < VARIABLES; v++) {
            wf_size extent = random_size();
            extent = wf_size_mul(ix.sizes, extent, 1 + below(9));
            leaves[v].index = wf_index_variable(&ix, v, extent);
            for (int s = 0; s < SAMPLES; s++)
                leaves[v].values[s] = s ? below(size_value(extent)) : size_value(extent) - 1;
        }
        formula f = random_formula(leaves, 1 + (int)below(5));
        wf_size bound = random_size(), simpler_bound = bound;
        wf_index simpler = f.index;
        wf_truth truth = wf_index_below(&ix, &simpler, &simpler_bound);
        int alignment = wf_index_alignment(&ix, f.index, 16);
        for (int s = 0; s < SAMPLES; s++) {
            for (int v = 0; v < VARIABLES; v++)
                variables[v] = leaves[v].values[s];
            CHECK_EQ(evaluate(f.index), f.values[s]);
            CHECK_EQ(f.values[s] % alignment, 0);
            CHECK_EQ(truth == WF_SOMETIMES ? evaluate(simpler) < size_value(simpler_bound)
                                           : truth == WF_ALWAYS,
                     f.values[s] < size_value(bound));
        }
    }
}

static void a_reshape_and_back_is_the_identity(void)
{
    for (int round = 0; round < 1000; round++) {
        wf_size shape[WF_MAX_RANK];
        wf_index position[WF_MAX_RANK];
        int rank = 1 + (int)below(6);
        for (int i = 0; i < rank; i++)
            shape[i] = random_size();
        wf_index flat = wf_index_variable(&ix, WF_VAR_KEPT, wf_size_product(ix.sizes, shape, rank));
        wf_index_unflatten(&ix, flat, shape, rank, position);
        CHECK(wf_index_flatten(&ix, position, shape, rank) == flat);
    }
}

static void neighbours_in_a_broadcast_row_are_neighbours(void)
{
    wf_index chunk = wf_index_variable(&ix, WF_VAR_KEPT, wf_size_dim(ix.sizes, 0));
    wf_index first = wf_index_mod(&ix, wf_index_affine(&ix, chunk, 8, 0), 96);
    for (int i = 0; i < 8; i++) {
        wf_index element = wf_index_affine(&ix, chunk, 8, i);
        CHECK(wf_index_mod(&ix, element, 96) == wf_index_affine(&ix, first, 1, i));
        CHECK(wf_index_div(&ix, element, 96) == wf_index_div(&ix, chunk, 12));
    }
    CHECK_EQ(wf_index_alignment(&ix, first, 16), 8);
}

int main(void)
{
    static jmp_buf out_of_memory;
    static wf_arena arena = {.on_failure = &out_of_memory};
    if (setjmp(out_of_memory))
        return 1;
    ix = (wf_indices){.sizes = wf_sizes_new(&arena), .atoms.arena = &arena, .sums.arena = &arena};
    random_formulas_keep_their_values();
    a_reshape_and_back_is_the_identity();
    neighbours_in_a_broadcast_row_are_neighbours();
    CHECK(!wf_sizes_overflowed(ix.sizes));
    wf_arena_free(&arena);
    return check_status();
}
