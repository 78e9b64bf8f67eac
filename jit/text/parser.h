/* parser.h: what the two halves of the parser share: parse_value.c reads expressions, and parse.c statements.
 *
 * The parser records as it reads, through the same rules as the C API, and keeps its names in the recorder.
 * An error jumps to the lexer's `escape`.
 */
#ifndef WF_JIT_PARSER_H
#define WF_JIT_PARSER_H

#include "jit/recorder.h"
#include "jit/text/lexer.h"

typedef struct {
    wf_lexer lexer;
    wf_trace *trace;
    wf_recorder *recorder;
    wf_value *stack; /* the operands of the calls that are being read; free() it */
    size_t stack_count, stack_capacity;
    const char *counted; /* the start of the latest statement, and its line */
    uint32_t line;
} wf_parser;

typedef struct {
    int count;
    wf_size at[WF_MAX_RANK];
} wf_size_list;

/* Steps over the current token if it is of this kind. */
bool wf_accept(wf_parser *p, int kind);
/* Returns the token that it steps over. */
wf_token wf_expect(wf_parser *p, int kind, const char *wanted);
/* Reports the trace's error, if it has one, at this place. */
void wf_check_recorded(wf_parser *p, const char *at);

wf_value wf_parse_value(wf_parser *p);
/* The value that a name stands for. */
wf_value wf_named_value(wf_parser *p, wf_token name);
wf_size wf_parse_size(wf_parser *p);
wf_size_list wf_parse_size_list(wf_parser *p);
wf_dtype wf_parse_dtype(wf_parser *p);
/* A constant expression, as a double if `dtype` is a float and otherwise as a whole number. */
wf_number wf_parse_number(wf_parser *p, wf_dtype dtype);
int64_t wf_parse_integer(wf_parser *p);

#endif
