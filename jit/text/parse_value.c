/* parse_value.c: numbers, dtypes, size formulas and calls. Only brackets recurse, and the lexer bounds them.
 */
#include "jit/intrinsic.h"
#include "jit/notation.h"
#include "jit/number.h"
#include "jit/text/parser.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool wf_accept(wf_parser *p, int kind)
{
    if (p->lexer.token.kind != kind)
        return false;
    wf_advance(&p->lexer);
    return true;
}

wf_token wf_expect(wf_parser *p, int kind, const char *wanted)
{
    wf_token token = p->lexer.token;
    if (!wf_accept(p, kind))
        wf_fail_expected(&p->lexer, wanted);
    return token;
}

void wf_check_recorded(wf_parser *p, const char *at)
{
    if (p->recorder->status != WF_OK)
        wf_fail_at(&p->lexer, at, p->recorder->status, "%s", p->recorder->message);
}

/* ---- Names and numbers ---- */

static const wf_symbol *find_symbol(wf_parser *p, wf_token name)
{
    wf_word word = wf_word_of(name);
    const wf_symbol *symbol = wf_find_symbol(p->recorder, word.text);
    if (symbol)
        return symbol;
    wf_suggestion suggestion = {.word = word.text};
    for (uint32_t i = 0; i < p->recorder->symbols.count; i++)
        wf_consider(&suggestion, p->recorder->symbols.at[i].name);
    wf_fail_at(&p->lexer, name.at, WF_ERR_SYNTAX, "unknown name '%s'%s", word.text,
               suggestion.hint[0] ? suggestion.hint : "; define it before its first use");
}

wf_value wf_named_value(wf_parser *p, wf_token name)
{
    const wf_symbol *symbol = find_symbol(p, name);
    wf_value value = symbol->value == WF_NO_REF ? wf_size_value(p->trace, symbol->dim)
                                                : wf_value_of(p->recorder, symbol->value);
    wf_check_recorded(p, name.at);
    return value;
}

static wf_number read_digits(wf_parser *p, wf_token token, bool negative)
{
    wf_word word = wf_word_of(token);
    wf_number number;
    char *end;
    bool too_large;
    if (token.kind == WF_TOKEN_FLOAT) {
        number.f = strtod_l(word.text, &end, wf_c_locale()) * (negative ? -1 : 1);
        too_large = isinf(number.f);
    } else {
        errno = 0;
        uint64_t magnitude = strtoull(word.text, &end, word.text[1] == 'x' || word.text[1] == 'X' ? 16 : 10);
        too_large = errno == ERANGE || magnitude > (uint64_t)INT64_MAX + negative;
        number.i = (int64_t)(negative ? -magnitude : magnitude);
    }
    if (*end)
        wf_fail_at(&p->lexer, token.at, WF_ERR_SYNTAX, "'%.*s' is not a number", token.length, token.at);
    if (too_large)
        wf_fail_at(&p->lexer, token.at, WF_ERR_LIMIT, "%s does not fit %s", word.text,
                   token.kind == WF_TOKEN_FLOAT ? "f64; write inf" : "i64; write it as a float");
    return number;
}

/* Steps over a number and its sign, if one comes next. */
static bool accept_literal(wf_parser *p, wf_dtype *dtype, wf_number *number)
{
    bool negative = p->lexer.token.kind == '-', has_sign = negative || p->lexer.token.kind == '+';
    wf_token token = has_sign ? p->lexer.next : p->lexer.token;
    if (token.kind == WF_TOKEN_INTEGER || token.kind == WF_TOKEN_FLOAT) {
        *dtype = token.kind == WF_TOKEN_FLOAT ? WF_F64 : WF_I64;
        *number = read_digits(p, token, negative);
    } else if (token.kind == WF_TOKEN_NAME && wf_number_word(wf_word_of(token).text, dtype, number) &&
               (*dtype == WF_F64 || !has_sign)) {
        number->f = negative ? -number->f : number->f;
    } else {
        return false;
    }
    for (int i = 0; i <= has_sign; i++)
        wf_advance(&p->lexer);
    return true;
}

static wf_number convert_number(wf_parser *p, const char *at, wf_number number, wf_dtype from, wf_dtype to)
{
    if (wf_dtype_is_float(to))
        return wf_number_cast(number, from, WF_F64);
    if (wf_dtype_is_float(from) && !(number.f == floor(number.f) && fabs(number.f) < 0x1p63))
        wf_fail_at(&p->lexer, at, WF_ERR_SYNTAX, "expected a whole number that fits i64");
    return wf_number_cast(number, from, WF_I64);
}

wf_number wf_parse_number(wf_parser *p, wf_dtype dtype)
{
    const char *at = p->lexer.token.at;
    wf_dtype from;
    wf_number number;
    if (accept_literal(p, &from, &number))
        return convert_number(p, at, number, from, dtype);
    if (p->lexer.token.kind != WF_TOKEN_NAME)
        wf_fail_expected(&p->lexer, "a number");
    const wf_node *node = wf_node_at(p->recorder, (wf_ref)wf_parse_value(p));
    if (node->op != WF_OP_CONSTANT)
        wf_fail_at(&p->lexer, at, WF_ERR_SYNTAX, "expected a number, but this is known only at launch");
    return convert_number(p, at, node->number, node->dtype, dtype);
}

/* ---- Dtypes ---- */

wf_dtype wf_parse_dtype(wf_parser *p)
{
    static const char *const aliases[WF_DTYPE_COUNT][3] = {
        [WF_F64] = {"float64", "fp64", "double"},
        [WF_F32] = {"float32", "fp32", "float"},
        [WF_F16] = {"float16", "fp16", "half"},
        [WF_BF16] = {"bfloat16"},
        [WF_F8E4M3FN] = {"float8_e4m3fn"},
        [WF_F8E4M3FNUZ] = {"float8_e4m3fnuz"},
        [WF_F8E5M2] = {"float8_e5m2"},
        [WF_F8E5M2FNUZ] = {"float8_e5m2fnuz"},
        [WF_I64] = {"int64", "long"},
        [WF_I32] = {"int32", "int"},
        [WF_I16] = {"int16", "short"},
        [WF_I8] = {"int8"},
        [WF_U32] = {"uint32"},
        [WF_U16] = {"uint16"},
        [WF_U8] = {"uint8"},
    };
    wf_token token = wf_expect(p, WF_TOKEN_NAME, "a dtype");
    wf_word word = wf_word_of(token);
    const char *dot = strrchr(word.text, '.'), *name = dot ? dot + 1 : word.text; /* torch.float32 */
    for (wf_dtype dtype = 0; wf_dtype_name(dtype); dtype++) {
        bool matches = wf_same_word(name, wf_dtype_name(dtype));
        for (size_t i = 0; i < WF_COUNT(*aliases) && aliases[dtype][i]; i++)
            matches |= wf_same_word(name, aliases[dtype][i]);
        if (matches)
            return dtype;
    }
    wf_suggestion suggestion = {.word = name};
    char all[256] = "";
    for (wf_dtype dtype = 0; wf_dtype_name(dtype); dtype++) {
        wf_consider(&suggestion, wf_dtype_name(dtype));
        wf_consider(&suggestion, aliases[dtype][0] ? aliases[dtype][0] : "");
        snprintf(all + strlen(all), sizeof all - strlen(all), " %s", wf_dtype_name(dtype));
    }
    wf_fail_at(&p->lexer, token.at, WF_ERR_SYNTAX, "unknown dtype '%s'%s The dtypes are%s", word.text,
               suggestion.hint[0] ? suggestion.hint : ".", all);
}

/* ---- Size formulas ---- */

static wf_size combine(wf_parser *p, const char *at, wf_op op, wf_size a, wf_size b)
{
    wf_size result = wf_size_op(p->trace, op, a, b);
    wf_check_recorded(p, at);
    return wf_unstamp_size(p->recorder, result);
}

static wf_size plain_size(wf_parser *p, const char *at, wf_number number, wf_dtype dtype)
{
    int64_t value = convert_number(p, at, number, dtype, WF_I64).i;
    if (value >= WF_SIZE_TOKEN || value <= -WF_SIZE_TOKEN)
        wf_fail_at(&p->lexer, at, WF_ERR_LIMIT, "a size must be below 2^62");
    return value;
}

static wf_size named_size(wf_parser *p, wf_token name)
{
    const wf_symbol *symbol = find_symbol(p, name);
    if (symbol->value == WF_NO_REF)
        return symbol->dim;
    const wf_node *node = wf_node_at(p->recorder, symbol->value);
    if (node->op != WF_OP_SIZE && node->op != WF_OP_CONSTANT)
        wf_fail_at(&p->lexer, name.at, WF_ERR_SYNTAX,
                   "'%s' is a value, not a size; a size is made of numbers and dims", symbol->name);
    return node->op == WF_OP_SIZE ? node->start : plain_size(p, name.at, node->number, node->dtype);
}

static wf_size parse_atom(wf_parser *p)
{
    wf_token token = p->lexer.token;
    wf_dtype dtype;
    wf_number number;
    if (accept_literal(p, &dtype, &number))
        return plain_size(p, token.at, number, dtype);
    if (wf_accept(p, '(')) {
        wf_size inner = wf_parse_size(p);
        wf_expect(p, ')', "')'");
        return inner;
    }
    wf_expect(p, WF_TOKEN_NAME, "a size");
    if (!wf_accept(p, '('))
        return named_size(p, token);
    wf_opcode op = wf_find_op(wf_word_of(token).text);
    if (op != WF_OP_MIN && op != WF_OP_MAX)
        wf_fail_at(&p->lexer, token.at, WF_ERR_SYNTAX, "a size formula may use + - * // min() and max()");
    wf_size a = wf_parse_size(p);
    wf_expect(p, ',', "','");
    wf_size b = wf_parse_size(p);
    wf_expect(p, ')', "')'");
    return combine(p, token.at, op == WF_OP_MIN ? WF_OP_MINIMUM : WF_OP_MAXIMUM, a, b);
}

static wf_size parse_factor(wf_parser *p)
{
    const char *at = p->lexer.token.at;
    return wf_accept(p, '-') ? combine(p, at, WF_OP_SUB, 0, parse_atom(p)) : parse_atom(p);
}

static wf_size parse_product(wf_parser *p)
{
    wf_size size = parse_factor(p);
    for (wf_token op = p->lexer.token; wf_accept(p, '*') || wf_accept(p, '/'); op = p->lexer.token)
        size = combine(p, op.at, op.kind == '*' ? WF_OP_MUL : WF_OP_FLOORDIV, size, parse_factor(p));
    return size;
}

wf_size wf_parse_size(wf_parser *p)
{
    wf_size size = parse_product(p);
    for (wf_token op = p->lexer.token; wf_accept(p, '+') || wf_accept(p, '-'); op = p->lexer.token)
        size = combine(p, op.at, op.kind == '+' ? WF_OP_ADD : WF_OP_SUB, size, parse_product(p));
    return size;
}

static int64_t known_now(wf_parser *p, const char *at, wf_size size)
{
    if (WF_SIZE_IS_DYNAMIC(size))
        wf_fail_at(&p->lexer, at, WF_ERR_SYNTAX, "expected a number, but a dim is known only at launch");
    return size;
}

int64_t wf_parse_integer(wf_parser *p)
{
    const char *at = p->lexer.token.at;
    return known_now(p, at, wf_parse_size(p));
}

wf_size_list wf_parse_size_list(wf_parser *p)
{
    wf_size_list list = {0};
    int close = p->lexer.token.kind == '(' ? ')' : ']';
    if (!wf_accept(p, '('))
        wf_expect(p, '[', "a list of sizes in [ ]");
    while (!wf_accept(p, close)) {
        if (list.count == WF_MAX_RANK)
            wf_fail_at(&p->lexer, p->lexer.token.at, WF_ERR_LIMIT,
                       "the rank may be at most %d; merge some axes", WF_MAX_RANK);
        list.at[list.count++] = wf_parse_size(p);
        if (p->lexer.token.kind != close)
            wf_expect(p, ',', close == ']' ? "',' or ']'" : "',' or ')'");
    }
    return list;
}

/* ---- Calls ---- */

enum { MAX_PARAMETERS = WF_NODE_OPERANDS };

/* A call that is being read. Its operands are on the parser's stack, from `base`. */
typedef struct {
    wf_token name;
    const wf_intrinsic *intrinsic;
    struct {
        const char *at;
        int length;
        bool required, repeats, given;
    } parameters[MAX_PARAMETERS];
    int parameter_count;
    size_t base;
    wf_recording step;
    wf_size_list list;
    int axes[WF_MAX_RANK];
    int64_t attribute;
} call;

static void push(wf_parser *p, wf_value value)
{
    if (p->stack_count == p->stack_capacity) {
        wf_value *larger = wf_realloc(p->stack, (p->stack_capacity * 2 + 64) * sizeof value);
        if (!larger)
            wf_fail_at(&p->lexer, p->lexer.token.at, wf_out_of_memory(), "out of host memory");
        p->stack = larger;
        p->stack_capacity = p->stack_capacity * 2 + 64;
    }
    p->stack[p->stack_count++] = value;
}

static void add_parameter(call *c, const char *at, size_t length, bool required)
{
    c->parameters[c->parameter_count].at = at;
    c->parameters[c->parameter_count].length = (int)length;
    c->parameters[c->parameter_count].repeats = at[length] == '.';
    c->parameters[c->parameter_count++].required = required;
}

static wf_word parameter_name(const call *c, int i)
{
    return wf_word_of((wf_token){WF_TOKEN_NAME, c->parameters[i].at, c->parameters[i].length});
}

/* Names from NumPy and PyTorch, for which the nearest spelling would be no help. */
static const char *advice_for(const char *name)
{
    static const char *const advice[][2] = {
        {"transpose", "; use permute(x, axes)"},
        {"view", "; use reshape(x, shape), or bitcast(x, dtype)"},
        {"cat", "; use concat(a, b, axis=)"},
        {"arange", "; use iota(shape, axis=)"},
        {"clip", "; use clamp(x, lo, hi)"},
        {"astype", "; use cast(x, dtype)"},
        {"linear", "; use matmul(x, permute(w, [1, 0]))"},
    };
    for (size_t i = 0; i < WF_COUNT(advice); i++)
        if (wf_same_word(name, advice[i][0]))
            return advice[i][1];
    return NULL;
}

static void find_callee(wf_parser *p, call *c)
{
    wf_word word = wf_word_of(c->name);
    c->step.op = wf_find_op(word.text);
    if (wf_ops[c->step.op].flags & WF_YIELDS_NAME && wf_load_intrinsics() == WF_OK &&
        wf_find_intrinsic(word.text))
        c->step.op = WF_OP_CALL;
    if (c->step.op != WF_OP_CALL) {
        for (const char *at = wf_ops[c->step.op].parameters; *at; at += strcspn(at, " "), at += *at == ' ')
            add_parameter(c, at, strcspn(at, ",=."), at[strcspn(at, ",=")] != '=');
        return;
    }
    wf_status status = wf_load_intrinsics();
    if (status != WF_OK)
        wf_fail_at(&p->lexer, c->name.at, status, "%s", wf_last_error());
    wf_suggestion suggestion = {.word = word.text};
    c->intrinsic = wf_find_intrinsic(word.text);
    for (const wf_intrinsic *i = NULL; !c->intrinsic && (i = wf_next_intrinsic(i));) {
        c->intrinsic = wf_same_word(word.text, i->name) ? i : NULL;
        wf_consider(&suggestion, i->name);
    }
    if (!c->intrinsic) {
        for (int op = 0; op < WF_OP_COUNT; op++)
            wf_consider(&suggestion, wf_ops[op].parameters ? wf_ops[op].name : "");
        const char *advice = advice_for(word.text);
        wf_fail_at(&p->lexer, c->name.at, WF_ERR_SYNTAX, "unknown operation '%s'%s", word.text,
                   advice ? advice : suggestion.hint);
    }
    c->step.name = c->intrinsic->name;
    int fewest = c->intrinsic->operand_count;
    if (wf_longer_form(c->intrinsic))
        c->intrinsic = wf_longer_form(c->intrinsic);
    for (int i = 0; i < c->intrinsic->operand_count; i++)
        add_parameter(c, &"abcdef"[i], 1, i < fewest);
    if (c->intrinsic->attribute)
        add_parameter(c, c->intrinsic->attribute, strlen(c->intrinsic->attribute), false);
}

static _Noreturn void fail_call(wf_parser *p, const call *c, const char *at, const char *problem,
                                const char *what)
{
    char usage[WF_MAX_NAME + 64] = "";
    for (int i = 0; c->intrinsic && i < c->parameter_count; i++)
        snprintf(usage + strlen(usage), sizeof usage - strlen(usage), "%s%s%s", i ? ", " : "",
                 parameter_name(c, i).text, c->parameters[i].required ? "" : "=...");
    const char *name = c->intrinsic ? c->intrinsic->name : wf_ops[c->step.op].name;
    wf_fail_at(&p->lexer, at, WF_ERR_SYNTAX, "%s: %s%s%s%s; the call is %s(%s)", name, problem,
               *what ? " '" : "", what, *what ? "'" : "", name,
               c->intrinsic ? usage : wf_ops[c->step.op].parameters);
}

static int parse_keyword(wf_parser *p, const call *c)
{
    wf_token token = p->lexer.token;
    wf_word word = wf_word_of(token);
    for (int i = c->parameter_count; i-- > 0;) {
        if (!wf_same_word(word.text, parameter_name(c, i).text))
            continue;
        if (c->parameters[i].given)
            fail_call(p, c, token.at, "two values for", word.text);
        wf_advance(&p->lexer);
        wf_advance(&p->lexer);
        return i;
    }
    fail_call(p, c, token.at, "unknown keyword", word.text);
}

static int as_axis(int64_t axis)
{
    return (int)(axis < INT32_MIN ? INT32_MIN : axis > INT32_MAX ? INT32_MAX : axis);
}

/* A bound may be far beyond the axis, as Python's sys.maxsize is. */
static wf_size parse_bound(wf_parser *p, wf_size unbounded)
{
    wf_token token = p->lexer.token;
    wf_word word = wf_word_of(token);
    bool is_open = token.kind == WF_TOKEN_NAME && !wf_find_symbol(p->recorder, word.text) &&
                   (wf_same_word(word.text, "end") || wf_same_word(word.text, "none"));
    bool is_huge = token.kind == WF_TOKEN_INTEGER && read_digits(p, token, false).i >= WF_SIZE_TOKEN;
    if (!is_open && !is_huge)
        return wf_parse_size(p);
    wf_advance(&p->lexer);
    return is_huge || wf_same_word(word.text, "end") ? INT64_MAX : unbounded;
}

static bool parameter_is(const call *c, int i, const char *name)
{
    return !c->intrinsic && (size_t)c->parameters[i].length == strlen(name) &&
           memcmp(c->parameters[i].at, name, strlen(name)) == 0;
}

static void parse_argument(wf_parser *p, call *c, int i)
{
    const char *at = p->lexer.token.at;
    wf_recording *step = &c->step;
    c->parameters[i].given = true;
    if (c->intrinsic && i == c->intrinsic->operand_count) {
        c->attribute = wf_parse_number(p, WF_I64).i;
        step->attribute = &c->attribute;
    } else if (parameter_is(c, i, "axis")) {
        step->axis = as_axis(wf_parse_integer(p));
    } else if (parameter_is(c, i, "step")) {
        step->step = wf_parse_integer(p);
    } else if (parameter_is(c, i, "formula")) {
        step->start = wf_parse_size(p);
    } else if (parameter_is(c, i, "start")) {
        step->start = parse_bound(p, 0);
    } else if (parameter_is(c, i, "stop")) {
        step->stop = parse_bound(p, INT64_MAX);
    } else if (parameter_is(c, i, "k") && wf_ops[step->op].arity == 1) {
        step->stop = wf_parse_size(p);
    } else if (parameter_is(c, i, "eps")) {
        step->number = wf_parse_number(p, WF_F64);
    } else if (parameter_is(c, i, "dtype")) {
        step->dtype = wf_parse_dtype(p);
    } else if (parameter_is(c, i, "shape") || parameter_is(c, i, "axes")) {
        c->list = wf_parse_size_list(p);
        step->rank = c->list.count;
        for (int k = 0; step->op == WF_OP_PERMUTE && k < step->rank; k++)
            c->axes[k] = as_axis(known_now(p, at, c->list.at[k]));
    } else if (c->parameters[i].repeats) {
        push(p, wf_parse_value(p));
    } else {
        wf_value operand = wf_parse_value(p);
        p->stack[c->base + (size_t)i - parameter_is(c, 0, "shape")] = operand;
    }
}

static void parse_arguments(wf_parser *p, call *c)
{
    bool after_keyword = false;
    for (int position = 0; !wf_accept(p, ')');) {
        if (p->lexer.token.kind == WF_TOKEN_NAME && p->lexer.next.kind == '=') {
            parse_argument(p, c, parse_keyword(p, c));
            after_keyword = true;
        } else if (p->lexer.token.kind == WF_TOKEN_END) {
            wf_fail_expected(&p->lexer, "an argument or ')'");
        } else if (after_keyword || position == c->parameter_count) {
            fail_call(p, c, p->lexer.token.at,
                      after_keyword ? "an argument without a keyword follows one with a keyword"
                                    : "too many arguments",
                      "");
        } else {
            parse_argument(p, c, position);
            position += !c->parameters[position].repeats;
        }
        if (p->lexer.token.kind != ')')
            wf_expect(p, ',', "',' or ')'");
    }
    for (int i = 0; i < c->parameter_count; i++)
        if (c->parameters[i].required && !c->parameters[i].given)
            fail_call(p, c, c->name.at, "missing argument", parameter_name(c, i).text);
}

static wf_value parse_call(wf_parser *p, wf_token name)
{
    call c = {.name = name, .base = p->stack_count, .step = {.stop = INT64_MAX, .step = 1, .number.f = 1e-5}};
    find_callee(p, &c);
    c.step.axis = c.step.op == WF_OP_GATHER ? 0 : -1;
    int operands = c.intrinsic ? c.intrinsic->operand_count : wf_ops[c.step.op].arity;
    for (int i = 0; !c.parameters[0].repeats && i < operands; i++)
        push(p, WF_NO_VALUE);
    parse_arguments(p, &c);
    c.step.count = (int)(p->stack_count - c.base);
    while (c.intrinsic && !c.parameters[c.step.count - 1].given)
        c.step.count--;
    c.step.operands = c.step.count ? &p->stack[c.base] : NULL;
    c.step.shape = c.list.at;
    c.step.axes = c.axes;
    p->stack_count = c.base;
    return wf_record_op(p->trace, &c.step);
}

static void refuse_operator(wf_parser *p)
{
    wf_token token = p->lexer.token;
    const char *name = token.kind == '+'   ? "add"
                       : token.kind == '-' ? "sub"
                       : token.kind == '*' ? "mul"
                       : token.kind == '/' ? "div"
                                           : NULL;
    if (name)
        wf_fail_at(&p->lexer, token.at, WF_ERR_SYNTAX,
                   "'%.*s' works only in a size formula; write %s(a, b), or size(...) around the formula",
                   token.length, token.at, name);
}

wf_value wf_parse_value(wf_parser *p)
{
    wf_token token = p->lexer.token;
    wf_dtype dtype;
    wf_number number;
    wf_value value;
    if (accept_literal(p, &dtype, &number)) {
        value =
            wf_record_op(p->trace, &(wf_recording){.op = WF_OP_CONSTANT, .dtype = dtype, .number = number});
    } else if (wf_accept(p, '(')) {
        value = wf_parse_value(p);
        wf_expect(p, ')', "')'");
    } else {
        wf_expect(p, WF_TOKEN_NAME,
                  token.kind == '-' ? "a value, such as neg(x)," : "a name, a number or a call");
        value = wf_accept(p, '(') ? parse_call(p, token) : wf_named_value(p, token);
    }
    wf_check_recorded(p, token.at);
    refuse_operator(p);
    return value;
}
