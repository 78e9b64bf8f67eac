/* parse.c: the statements of trace text. Keywords are known by their place, so any of them may be a name too.
 */
#include "base/float_mode.h"
#include "jit/notation.h"
#include "jit/text/parser.h"

#include <stdlib.h>

static bool is_word(wf_token token, const char *word)
{
    return token.kind == WF_TOKEN_NAME && wf_same_word(wf_word_of(token).text, word);
}

/* NULL if there are none. */
static const wf_size *parse_strides(wf_parser *p, int rank, wf_size_list *room)
{
    const char *at = p->lexer.token.at;
    if (!is_word(p->lexer.token, "strides"))
        return NULL;
    wf_advance(&p->lexer);
    *room = wf_parse_size_list(p);
    if (room->count != rank)
        wf_fail_at(&p->lexer, at, WF_ERR_SHAPE, "there are %d strides for %d axes", room->count, rank);
    return room->at;
}

static void parse_input(wf_parser *p, const char *name)
{
    wf_dtype dtype = wf_parse_dtype(p);
    wf_size_list shape = wf_parse_size_list(p), room;
    wf_input(p->trace, name, dtype, shape.count, shape.at, parse_strides(p, shape.count, &room));
}

static void parse_scalar(wf_parser *p, const char *name)
{
    wf_dtype dtype = wf_parse_dtype(p);
    wf_expect(p, '=', "'=' and a default value");
    wf_scalar(p->trace, name, dtype, wf_parse_number(p, dtype));
}

/* For a word that stands where a keyword should. */
static _Noreturn void fail_keyword(wf_parser *p, wf_token token, wf_suggestion *suggestion, const char *form)
{
    wf_fail_at(&p->lexer, token.at, WF_ERR_SYNTAX, "unknown keyword '%s'%s", suggestion->word,
               suggestion->hint[0] ? suggestion->hint : form);
}

static void parse_definition(wf_parser *p)
{
    wf_token name = wf_expect(p, WF_TOKEN_NAME, "a name");
    wf_expect(p, '=', "'='");
    wf_word word = wf_word_of(name);
    wf_token first = p->lexer.token;
    wf_word keyword = wf_word_of(first);
    bool is_call_or_name = p->lexer.next.kind != WF_TOKEN_NAME || wf_find_symbol(p->recorder, keyword.text);
    bool is_input = is_word(first, "input"), declares = is_input || is_word(first, "scalar");
    if (declares && (p->lexer.next.kind == WF_TOKEN_NAME || !wf_find_symbol(p->recorder, keyword.text))) {
        wf_advance(&p->lexer);
        (is_input ? parse_input : parse_scalar)(p, word.text);
    } else if (first.kind != WF_TOKEN_NAME || is_call_or_name) {
        wf_value value = wf_parse_value(p);
        wf_record(p->trace, "definition", wf_rule_name,
                  &(wf_recording){.name = word.text, .operands = &value});
    } else {
        wf_suggestion suggestion = {.word = keyword.text};
        wf_consider(&suggestion, "input");
        wf_consider(&suggestion, "scalar");
        fail_keyword(p, first, &suggestion, "; expected input, scalar or a call");
    }
    wf_check_recorded(p, name.at);
}

static void parse_version(wf_parser *p)
{
    const char *at = p->lexer.token.at;
    int64_t version = wf_parse_integer(p);
    if (version != WF_TEXT_VERSION)
        wf_fail_at(&p->lexer, at, WF_ERR_UNSUPPORTED,
                   "this is trace text version %lld, and this library reads version %d", (long long)version,
                   WF_TEXT_VERSION);
}

static void parse_dim(wf_parser *p)
{
    wf_token name = wf_expect(p, WF_TOKEN_NAME, "the dim's name");
    wf_expect(p, '=', "'=' and a default size");
    wf_dim(p->trace, wf_word_of(name).text, wf_parse_integer(p));
    wf_check_recorded(p, name.at);
}

static void parse_require(wf_parser *p)
{
    wf_size left = wf_parse_size(p);
    bool at_most = wf_accept(p, WF_TOKEN_AT_MOST);
    if (!at_most)
        wf_expect(p, WF_TOKEN_AT_LEAST, "'<=' or '>='");
    wf_size right = wf_parse_size(p);
    wf_record(p->trace, "require", wf_rule_require,
              &(wf_recording){.start = at_most ? left : right, .stop = at_most ? right : left});
}

static void parse_store(wf_parser *p)
{
    wf_value target = wf_named_value(p, wf_expect(p, WF_TOKEN_NAME, "the name of an input")),
             index = WF_NO_VALUE;
    if (wf_accept(p, '[')) {
        index = wf_parse_value(p);
        wf_expect(p, ']', "']'");
    }
    const char *sign = p->lexer.token.at;
    bool adds = wf_accept(p, '+');
    if (adds && index == WF_NO_VALUE)
        wf_fail_at(&p->lexer, sign, WF_ERR_SYNTAX, "'+=' needs an index; write store x = add(x, value)");
    wf_expect(p, '=', "'='");
    wf_value value = wf_parse_value(p);
    if (index == WF_NO_VALUE)
        wf_store(p->trace, target, value);
    else
        (adds ? wf_store_add_at : wf_store_at)(p->trace, target, index, value);
}

static void parse_outputs(wf_parser *p)
{
    do {
        wf_token name = wf_expect(p, WF_TOKEN_NAME, "the output's name");
        if (p->lexer.token.kind == '(')
            wf_fail_at(&p->lexer, name.at, WF_ERR_SYNTAX,
                       "an output needs a name: write output y = %.*s(...)", name.length, name.at);
        wf_value value = wf_accept(p, '=') ? wf_parse_value(p) : wf_named_value(p, name);
        wf_size_list room;
        const wf_size *strides = parse_strides(p, wf_node_at(p->recorder, (wf_ref)value)->rank, &room);
        wf_output(p->trace, wf_word_of(name).text, value, strides);
        wf_check_recorded(p, name.at);
    } while (wf_accept(p, ',') && p->lexer.token.kind != WF_TOKEN_NEWLINE &&
             p->lexer.token.kind != WF_TOKEN_END);
}

static void parse_statement(wf_parser *p)
{
    static const struct {
        const char *keyword;
        void (*parse)(wf_parser *p);
    } statements[] = {{"version", parse_version},
                      {"dim", parse_dim},
                      {"require", parse_require},
                      {"store", parse_store},
                      {"output", parse_outputs}};
    if (p->lexer.token.kind == WF_TOKEN_NAME && p->lexer.next.kind == '=') {
        parse_definition(p);
        return;
    }
    wf_token first = wf_expect(p, WF_TOKEN_NAME, "a statement");
    wf_word word = wf_word_of(first);
    wf_suggestion suggestion = {.word = word.text};
    for (size_t i = 0; i < WF_COUNT(statements); i++) {
        if (wf_same_word(word.text, statements[i].keyword)) {
            statements[i].parse(p);
            wf_check_recorded(p, first.at);
            return;
        }
        wf_consider(&suggestion, statements[i].keyword);
    }
    if (!suggestion.hint[0] && (p->lexer.token.kind < ' ' || p->lexer.token.kind == 0x7F))
        wf_fail_expected(&p->lexer, "'='");
    fail_keyword(p, first, &suggestion, "; a statement is `name = ...`, dim, require, store or output");
}

/* Texts with other lines share their code, but not their reports. */
static uint64_t note_line(wf_recorder *r, const wf_recording *step)
{
    wf_journal(r, &step->step, sizeof step->step);
    return 0;
}

/* Also gives its line to what it records. */
static void parse_located_statement(wf_parser *p)
{
    wf_dag *dag = &p->recorder->dag;
    uint32_t node = dag->nodes.count, result = dag->results.count;
    for (; p->counted < p->lexer.token.at; p->counted++)
        p->line += *p->counted == '\n';
    wf_record(p->trace, "statement", note_line, &(wf_recording){.step = p->line});
    parse_statement(p);
    for (; node < dag->nodes.count; node++)
        dag->nodes.at[node].line = p->line;
    for (; result < dag->results.count; result++)
        dag->buffers.at[dag->results.at[result].buffer].line = p->line;
}

static wf_status parse_text(wf_parser *p)
{
    if (setjmp(p->lexer.escape))
        return p->lexer.status;
    wf_advance(&p->lexer);
    wf_advance(&p->lexer);
    while (p->lexer.token.kind != WF_TOKEN_END) {
        if (wf_accept(p, WF_TOKEN_NEWLINE))
            continue;
        parse_located_statement(p);
        if (p->lexer.token.kind != WF_TOKEN_END)
            wf_expect(p, WF_TOKEN_NEWLINE, "the end of the line");
    }
    if (p->recorder->dag.results.count == 0)
        wf_fail_at(&p->lexer, p->lexer.end, WF_ERR_SYNTAX,
                   "the trace writes nothing; give it an output or a store");
    return WF_OK;
}

wf_status wf_trace_parse(const char *text, size_t length, const char *file, wf_trace **t)
{
    if (t)
        *t = NULL;
    if (!t || (!text && length > 0))
        return wf_fail(WF_ERR_ARGUMENT, "wf_trace_parse: `text` or `t` is null");
    WF_STANDARD_FLOATS;
    wf_parser p = {0};
    WF_TRY(wf_lexer_open(&p.lexer, text ? text : "", length, file ? file : "<trace>"));
    p.counted = p.lexer.text;
    p.line = 1;
    p.trace = wf_trace_new();
    wf_status status = p.trace ? wf_recorder_of(p.trace, &p.recorder) : WF_ERR_MEMORY;
    if (status == WF_OK)
        status = parse_text(&p);
    free(p.lexer.text);
    free(p.stack);
    if (status == WF_OK)
        *t = p.trace;
    else
        wf_trace_free(p.trace);
    return status;
}
