#include "jit/text/lexer.h"

#include "base/lock.h"
#include "base/memory.h"

#include <iconv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Encodings ---- */

enum { NOT_ASCII = 0x7F }; /* stands for any character that only a comment may hold */

typedef struct {
    const char *name;
    size_t unit;
} encoding;

/* A trace starts with a byte order mark or with ASCII, and either gives its encoding away. glibc has these
 * names built in. UCS-2 is UTF-16 but for the pairs, which only a comment may hold. */
static encoding encoding_of(const char *bytes, size_t length)
{
    unsigned char b[4] = {1, 1, 1, 1};
    memcpy(b, bytes, length < sizeof b ? length : sizeof b);
    if ((!b[0] && !b[1]) || (!b[2] && !b[3]))
        return (encoding){b[0] ? "UCS-4LE" : "UCS-4BE", 4};
    if (!b[0] || !b[1] || b[0] >= 0xFE)
        return (encoding){b[0] && b[0] != 0xFE ? "UCS-2LE" : "UCS-2BE", 2};
    return (encoding){"UTF-8", 1};
}

/* A byte that is not UTF-8 is taken as Latin-1. */
static uint32_t read_character(iconv_t decoder, size_t unit, const char **at, size_t *left)
{
    uint32_t c = unit == 1 ? (unsigned char)**at : NOT_ASCII;
    size_t room = sizeof c;
    if (c >= NOT_ASCII)
        iconv(decoder, (char **)at, left, &(char *){(char *)&c}, &room);
    size_t undecoded = room == 0 ? 0 : unit < *left ? unit : *left;
    *at += undecoded;
    *left -= undecoded;
    return c;
}

static bool is_invisible(uint32_t c) { return c == 0xFEFF || c == 0x2060 || (c >= 0x200B && c <= 0x200F); }

/* What editors and web pages put in place of spaces, line breaks and minus signs. */
static char plain_character(uint32_t c)
{
    if (c == '\t' || c == '\v' || c == '\f' || c == 0x1A || c == 0xA0 || (c >= 0x2000 && c <= 0x200A) ||
        c == 0x202F || c == 0x3000)
        return ' ';
    if (c == '\r' || c == 0x2028 || c == 0x2029)
        return '\n';
    if (c == 0x2212 || (c >= 0x2010 && c <= 0x2013))
        return '-';
    return (char)(c < 0x80 ? c : NOT_ASCII);
}

/* Gives the end of `text`, or NULL if memory ran out. */
static char *decode(const char *bytes, size_t length, char *text)
{
    encoding from = encoding_of(bytes, length);
    iconv_t decoder = iconv_open("WCHAR_T", from.name);
    if ((intptr_t)decoder == -1)
        return NULL;
    for (uint32_t previous = 0, c; length; previous = c) {
        c = read_character(decoder, from.unit, &bytes, &length);
        if (!is_invisible(c) && !(c == '\n' && previous == '\r'))
            *text++ = plain_character(c);
    }
    iconv_close(decoder);
    *text = '\0';
    return text;
}

wf_status wf_lexer_open(wf_lexer *lexer, const char *bytes, size_t length, const char *file)
{
    if (length > WF_MAX_TEXT_BYTES)
        return wf_fail(WF_ERR_LIMIT, "%s:1:1: the text is longer than %d MiB", file, WF_MAX_TEXT_BYTES >> 20);
    wf_defer_fork(); /* iconv has a lock */
    char *text = wf_malloc(length + 1), *end = text ? decode(bytes, length, text) : NULL;
    wf_allow_fork();
    *lexer = (wf_lexer){.file = file, .text = text, .end = end, .cursor = text};
    if (!end)
        free(text);
    return end ? WF_OK : wf_out_of_memory();
}

/* ---- Errors ---- */

static int line_of(const wf_lexer *lexer, const char *at, int *column)
{
    int line = 1;
    const char *start = lexer->text;
    for (const char *end; (end = memchr(start, '\n', (size_t)(at - start))); start = end + 1)
        line++;
    *column = (int)(at - start) + 1;
    return line;
}

void wf_fail_at(wf_lexer *lexer, const char *at, wf_status status, const char *format, ...)
{
    char cause[WF_MAX_MESSAGE];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    int column, line = line_of(lexer, at, &column);
    lexer->status = wf_fail(status, "%.400s:%d:%d: %s", lexer->file, line, column, cause);
    longjmp(lexer->escape, 1);
}

/* The innermost bracket that is open at `at` and began on an earlier line, or NULL. */
static const char *bracket_left_open(const wf_lexer *lexer, const char *at)
{
    for (int i = lexer->depth; i-- > 0;)
        if (lexer->brackets[i] < at)
            return memchr(lexer->brackets[i], '\n', (size_t)(at - lexer->brackets[i])) || at == lexer->end
                       ? lexer->brackets[i]
                       : NULL;
    return NULL;
}

void wf_fail_expected(wf_lexer *lexer, const char *wanted)
{
    wf_token token = lexer->token;
    char found[WF_MAX_NAME + 3];
    snprintf(found, sizeof found, "'%.*s'", token.length, token.at);
    const char *what = token.kind == WF_TOKEN_END ? "the end of the text"
                       : *token.at == '\n'        ? "the end of the line"
                       : *token.at == NOT_ASCII   ? "a character that is not ASCII"
                       : *token.at < ' '          ? "a control character; is this a text file?"
                                                  : found;
    const char *bracket = bracket_left_open(lexer, token.at);
    int column;
    if (bracket)
        wf_fail_at(lexer, bracket, WF_ERR_SYNTAX,
                   "this '%c' is not closed: on line %d, expected %s but found %s", *bracket,
                   line_of(lexer, token.at, &column), wanted, what);
    wf_fail_at(lexer, token.at, WF_ERR_SYNTAX, "expected %s but found %s", wanted, what);
}

/* ---- Tokens ---- */

static const char *skip_space(const wf_lexer *lexer, const char *at)
{
    for (;;) {
        at += strspn(at, " ");
        if (*at == '#') {
            const char *end = memchr(at, '\n', (size_t)(lexer->end - at));
            at = end ? end : lexer->end;
        } else if (*at == '\\' && at[1 + strspn(at + 1, " ")] == '\n') {
            at += 2 + strspn(at + 1, " ");
        } else if (*at == '\n' && lexer->depth > 0) {
            at++;
        } else {
            return at;
        }
    }
}

/* Takes all that could belong to a number, so that `1.5x` is one bad number. */
static int number_length(const char *at, int *kind)
{
    bool hex = at[0] == '0' && (at[1] | 32) == 'x';
    const char *end = at;
    *kind = WF_TOKEN_INTEGER;
    for (; wf_continues_name(*end); end++) {
        bool exponent = (*end | 32) == (hex ? 'p' : 'e');
        if (exponent || *end == '.')
            *kind = WF_TOKEN_FLOAT;
        end += exponent && (end[1] == '+' || end[1] == '-');
    }
    return (int)(end - at);
}

static wf_token scan(wf_lexer *lexer)
{
    const char *at = skip_space(lexer, lexer->cursor);
    wf_token token = {*at, at, 1};
    if (at == lexer->end) {
        token = (wf_token){WF_TOKEN_END, at, 0};
    } else if (wf_starts_name(*at)) {
        token.kind = WF_TOKEN_NAME;
        while (wf_continues_name(at[token.length]))
            token.length++;
    } else if (wf_is_digit(*at) || (*at == '.' && wf_is_digit(at[1]))) {
        token.length = number_length(at, &token.kind);
    } else if (*at == '\n' || *at == ';') {
        token.kind = WF_TOKEN_NEWLINE;
    } else if ((*at == '<' || *at == '>') && at[1] == '=') {
        token = (wf_token){*at == '<' ? WF_TOKEN_AT_MOST : WF_TOKEN_AT_LEAST, at, 2};
    } else if (*at == '/' && at[1] == '/') {
        token.length = 2;
    } else if (*at == '(' || *at == '[') {
        if (lexer->depth == WF_MAX_NESTING)
            wf_fail_at(lexer, at, WF_ERR_LIMIT, "brackets may nest %d deep; give an inner call a name",
                       WF_MAX_NESTING);
        lexer->brackets[lexer->depth++] = at;
    } else if ((*at == ')' || *at == ']') && lexer->depth > 0) {
        lexer->depth--;
    }
    if (token.length > WF_MAX_NAME)
        wf_fail_at(lexer, at, WF_ERR_LIMIT, "a name or a number may have %d characters", WF_MAX_NAME);
    lexer->cursor = at + token.length;
    return token;
}

void wf_advance(wf_lexer *lexer)
{
    lexer->token = lexer->next;
    lexer->next = scan(lexer);
}

wf_word wf_word_of(wf_token token)
{
    wf_word word;
    int length = 0;
    for (int i = 0; i < token.length; i++)
        if (token.kind == WF_TOKEN_NAME || token.at[i] != '_')
            word.text[length++] = token.at[i];
    word.text[length] = '\0';
    return word;
}
