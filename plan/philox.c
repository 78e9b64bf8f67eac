/* philox.c: random numbers as pointwise work, by Philox4x32-10 (Salmon and others, 2011). A word of its state
 * is the low half of an i64, and is cut to that only before it is multiplied. */
#include "plan/rows.h"

enum { ROUNDS = 10, WORDS = 4, FRACTION_BITS = 24 };

static const int64_t MULTIPLIERS[] = {0xD2511F53, 0xCD9E8D57}, KEY_STEPS[] = {0x9E3779B9, 0xBB67AE85};

static void mix(composer *x, wf_ref seed, wf_ref *c)
{
    wf_ref half = integer(x, 32), low = integer(x, UINT32_MAX),
           key[] = {seed, binary(x, WF_OP_SHR, seed, half)};
    wf_ref multipliers[] = {integer(x, MULTIPLIERS[0]), integer(x, MULTIPLIERS[1])};
    wf_ref steps[] = {integer(x, KEY_STEPS[0]), integer(x, KEY_STEPS[1])}, products[2];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < WORDS; i += 2)
            products[1 - i / 2] =
                binary(x, WF_OP_MUL, binary(x, WF_OP_BIT_AND, c[i], low), multipliers[i / 2]);
        for (int i = 0; i < WORDS; i += 2) {
            wf_ref high = binary(x, WF_OP_SHR, products[i / 2], half);
            c[i] = binary(x, WF_OP_BIT_XOR, binary(x, WF_OP_BIT_XOR, high, c[i + 1]), key[i / 2]);
            c[i + 1] = products[i / 2];
            key[i / 2] = binary(x, WF_OP_ADD, key[i / 2], steps[i / 2]);
        }
    }
}

/* Each row is a stream of its own, and starts `offset` words into it. */
wf_ref wf_uniform_numbers(composer *x, const wf_node *node)
{
    wf_ref place = cast(x, node->args[1], WF_I64), row = integer(x, 0);
    if (node->rank) {
        int last = node->rank - 1;
        row = places_in(x, WF_I64, wf_size_product(x->p->sizes, node->shape, last));
        row = reshaped(x, row, node->rank, with_length(x, node, last, 1));
        place = binary(x, WF_OP_ADD, place, places_in(x, WF_I64, node->shape[last]));
    }
    wf_ref c[WORDS] = {with_number(x, WF_OP_SHR, place, 2), 0, row};
    c[1] = with_number(x, WF_OP_BIT_AND, with_number(x, WF_OP_SHR, place, 34), UINT32_MAX / WORDS);
    c[3] = with_number(x, WF_OP_SHR, row, 32);
    mix(x, cast(x, node->args[0], WF_I64), c);
    wf_ref which = with_number(x, WF_OP_BIT_AND, cast(x, place, WF_I32), WORDS - 1),
           word = cast(x, c[0], WF_I32);
    for (int i = 1; i < WORDS; i++) {
        wf_ref is_it = with_number(x, WF_OP_EQ, which, i);
        word = ternary(x, WF_OP_WHERE, is_it, cast(x, c[i], WF_I32), word);
    }
    word = with_number(x, WF_OP_BIT_AND, with_number(x, WF_OP_SHR, word, 32 - FRACTION_BITS),
                       (1 << FRACTION_BITS) - 1);
    return with_number(x, WF_OP_MUL, cast(x, word, WF_F32), 1.0 / (1 << FRACTION_BITS));
}
