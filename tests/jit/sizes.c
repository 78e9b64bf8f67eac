/* Symbolic sizes: equal formulas are equal tokens, and no simplification or proof is ever wrong. */
#include "jit/size.h"
#include "tests/check.h"
#include "tests/random.h"

static void test_canonical_forms(wf_sizes *s, wf_size n, wf_size m)
{
    wf_size n_plus_1 = wf_size_add(s, n, 1), n_minus_1 = wf_size_sub(s, n, 1), quotient;
    CHECK_EQ(wf_size_mul(s, n, m), wf_size_mul(s, m, n));
    CHECK_EQ(wf_size_mul(s, n_plus_1, n_minus_1), wf_size_sub(s, wf_size_mul(s, n, n), 1));
    CHECK_EQ(wf_size_sub(s, n_plus_1, n), 1);
    CHECK_EQ(wf_size_mul(s, n, 0), 0);
    CHECK_EQ(wf_size_ceil_div(s, wf_size_mul(s, n, 4096), 1024), wf_size_mul(s, 4, n));
    CHECK_EQ(wf_size_div(s, wf_size_add(s, wf_size_mul(s, n, 8), 3), 4), wf_size_mul(s, n, 2));
    CHECK_EQ(wf_size_min(s, n, n_plus_1), n);
    CHECK_EQ(wf_size_max(s, n, m), wf_size_max(s, m, n));
    CHECK(wf_size_divides(s, wf_size_mul(s, n_plus_1, m), n_plus_1, &quotient) && quotient == m);
    CHECK(!wf_size_divides(s, n_plus_1, n, &quotient));
    CHECK(!wf_size_divides(s, 0, 0, &quotient));
    CHECK(wf_size_at_most(s, wf_size_div(s, n, 2), n));
    CHECK(wf_size_at_most(s, n, wf_size_mul(s, wf_size_ceil_div(s, n, 8), 8)));
    CHECK(wf_size_at_most(s, wf_size_min(s, n, 4), 4));
    CHECK(!wf_size_at_most(s, 1, n));
    CHECK(!wf_sizes_overflowed(s));
}

enum { POINTS = 49, FORMULAS = 12 };

static int64_t by_hand(wf_op op, int64_t a, int64_t b)
{
    switch (op) {
    case WF_OP_ADD: return a + b;
    case WF_OP_SUB: return a - b;
    case WF_OP_MUL: return a * b;
    case WF_OP_FLOORDIV: return (a - (a % b + b) % b) / b;
    case WF_OP_MINIMUM: return a < b ? a : b;
    default: return a > b ? a : b;
    }
}

/* Builds random formulas, and keeps each one's value at a grid of dims beside it. */
static void test_against_numbers(wf_arena *arena, uint64_t seed)
{
    static const wf_op ops[] = {WF_OP_ADD,      WF_OP_SUB,     WF_OP_MUL,
                                WF_OP_FLOORDIV, WF_OP_MINIMUM, WF_OP_MAXIMUM};
    static const int64_t grid[] = {0, 1, 2, 3, 5, 8, 21};
    wf_sizes *s = wf_sizes_new(arena);
    wf_size sizes[FORMULAS] = {wf_size_dim(s, 0), 0, random_in(&seed, 2, 4), random_in(&seed, 1, 9)};
    sizes[1] = wf_size_dim(s, 1);
    int64_t values[FORMULAS][POINTS];
    for (int i = 0; i < FORMULAS; i++) {
        wf_op op = RANDOM_OF(&seed, ops);
        int a = random_in(&seed, 0, i ? i - 1 : 0),
            b = random_in(&seed, 0, op == WF_OP_MUL || i < 4 ? 3 : i - 1);
        b = op == WF_OP_FLOORDIV ? 2 + b % 2 : b;
        if (i >= 4)
            sizes[i] = wf_size_apply(s, op, sizes[a], sizes[b]);
        for (int k = 0; k < POINTS; k++) {
            int64_t dims[] = {grid[k / 7], grid[k % 7]}, table[256];
            uint32_t count;
            const wf_size_row *rows = wf_sizes_rows(s, &count);
            values[i][k] = i < 2 ? dims[i] : i < 4 ? sizes[i] : by_hand(op, values[a][k], values[b][k]);
            CHECK_EQ(wf_size_at(s, sizes[i], dims), values[i][k]);
            CHECK(count <= 256 && wf_size_eval(rows, count, dims, table) &&
                  wf_size_lookup(table, sizes[i]) == values[i][k]);
        }
    }
    for (int a = 0; a < FORMULAS; a++)
        for (int b = 0; b < FORMULAS; b++)
            for (int k = 0, proven = wf_size_at_most(s, sizes[a], sizes[b]); proven && k < POINTS; k++)
                CHECK(values[a][k] <= values[b][k]);
}

static void test_overflow(wf_sizes *s, wf_size n)
{
    int64_t huge = INT64_C(1) << 40, values[64];
    wf_size square = wf_size_mul(s, n, n);
    uint32_t count;
    const wf_size_row *rows = wf_sizes_rows(s, &count);
    CHECK_EQ(wf_size_at(s, square, &huge), WF_SIZE_TOKEN - 1);
    CHECK(!wf_size_eval(rows, count, &huge, values));
    CHECK_EQ(wf_sizes_status(s), WF_OK);
    wf_size_mul(s, huge, huge);
    CHECK_EQ(wf_sizes_status(s), WF_ERR_LIMIT);
}

int main(void)
{
    wf_arena arena = {0};
    wf_sizes *s = wf_sizes_new(&arena);
    wf_size n = wf_size_dim(s, 0);
    wf_sizes *clone = wf_sizes_clone(s, &arena);
    test_canonical_forms(s, n, wf_size_dim(s, 1));
    test_overflow(clone, n);
    for (uint64_t seed = 0; seed < 2000; seed++)
        test_against_numbers(&arena, seed);
    wf_arena_free(&arena);
    return check_status();
}
