/* notation.h: pieces of trace text, for printers and messages. None depends on the host's locale. */
#ifndef WF_JIT_NOTATION_H
#define WF_JIT_NOTATION_H

#include "base/text.h"
#include "jit/dag.h"

#include <locale.h>

enum { WF_TEXT_VERSION = 1 };

/* For reading and writing numbers, whatever locale the host has set. */
locale_t wf_c_locale(void);

/* The others are declared, or written where they are used. */
static inline bool wf_has_statement(const wf_node *node) { return node->arity > 0 || node->op == WF_OP_IOTA; }

/* Sizes are tokens of `dag->sizes`. */
void wf_print_size(wf_text *text, const wf_dag *dag, wf_size size);
void wf_print_shape(wf_text *text, const wf_dag *dag, int rank, const wf_size *shape);
void wf_print_number(wf_text *text, wf_dtype dtype, wf_number number);
/* A constant or a size, as an operand. */
void wf_print_literal(wf_text *text, const wf_dag *dag, const wf_node *node);
/* The call that makes a node which has a statement: `add(x, 1)`. */
void wf_print_call(wf_text *text, const wf_dag *dag, const wf_node *node);

#endif
