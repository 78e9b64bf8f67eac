/* The transform of many terms with vector FMAs, for chips without f64 matrix cores. LDS holds the matrices
 * and the results of the first two passes. Those of the third stay in registers from term to term. */
#include "emit/intrinsics/transform_terms/share.h"

INLINE void contract_i(share s, int64_t term, LDS double *to)
{
    FOR_ROLLED (int column = wf_thread(s.k); column < s.J * s.K; column += s.block) {
        double sums[TILE] = {0};
        _Pragma("clang loop unroll_count(4)") for (int i = 0; i < s.I; i++)
        {
            double value = load_a(s, term, i * s.J * s.K + column);
            FOR_UNROLLED (int a = 0; a < s.chunk; a++)
                sums[a] = __builtin_fma(value, matrix(s, 0)[i * s.chunk + a], sums[a]);
        }
        FOR_UNROLLED (int a = 0; a < s.chunk; a++)
            to[a * s.J * s.K + column] = sums[a];
    }
}

INLINE double add_products(const LDS double *x, int x_step, const LDS double *y, int y_step, int count,
                           double sum)
{
    _Pragma("clang loop unroll_count(4)") for (int i = 0; i < count; i++) sum =
        __builtin_fma(x[i * x_step], y[i * y_step], sum);
    return sum;
}

void terms_fma(wf_kernel k)
{
    share s = this_share(k);
    LDS double *after_i = matrix(s, AXES), *after_j = after_i + s.chunk * s.J * s.K;
    int owned = ceil_div(s.chunk * s.B * s.C, s.block), results = s.slabs * s.B * s.C;
    double sums[FMA_SUMS] = {0};
    staged next = {0};
    fetch_matrices(s, s.first_term, next);
    FOR_ROLLED (int64_t term = s.first_term; term < s.end_term; term++) {
        start_term(s, term, next);
        contract_i(s, term, after_i);
        barrier();
        FOR_ROLLED (int at = wf_thread(k); at < s.slabs * s.B * s.K; at += s.block) {
            const LDS double *line = after_i + at / (s.B * s.K) * s.J * s.K + at % s.K;
            after_j[at] = add_products(line, s.K, matrix(s, 1) + at / s.K % s.B, s.B, s.J, 0);
        }
        barrier();
        FOR_UNROLLED (int i = 0; i < owned; i++) {
            int at = i * s.block + wf_thread(k);
            if (at < results)
                sums[i] =
                    add_products(after_j + at / s.C * s.K, 1, matrix(s, 2) + at % s.C, s.C, s.K, sums[i]);
        }
    }
    FOR_UNROLLED (int i = 0; i < owned; i++)
        if (i * s.block + wf_thread(k) < results)
            store_result(s, i * s.block + wf_thread(k), sums[i]);
}
