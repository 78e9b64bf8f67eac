/* lexer.h: trace text, however it was saved, as tokens with their places. */
#ifndef WF_JIT_LEXER_H
#define WF_JIT_LEXER_H

#include "base/error.h"
#include "jit/name.h"

#include <setjmp.h>

enum { WF_MAX_TEXT_BYTES = 1 << 28, WF_MAX_NESTING = 256 };

/* Punctuation of one character is a token of that kind. */
enum {
    WF_TOKEN_END = 256,
    WF_TOKEN_NEWLINE, /* or a semicolon; a line break inside brackets is only a space */
    WF_TOKEN_NAME,
    WF_TOKEN_INTEGER,
    WF_TOKEN_FLOAT,
    WF_TOKEN_AT_MOST,
    WF_TOKEN_AT_LEAST
};

typedef struct {
    int kind;
    const char *at;
    int length;
} wf_token;

typedef struct {
    const char *file;
    char *text; /* one byte a character, with \n for every kind of line break, and a NUL after `end` */
    const char *end, *cursor;
    wf_token token, next;
    int depth; /* of brackets, at `cursor` */
    const char *brackets[WF_MAX_NESTING];
    wf_status status;
    jmp_buf escape;
} wf_lexer;

/* Then set `escape` and advance twice to reach the first token. Release `text` with free(). */
wf_status wf_lexer_open(wf_lexer *lexer, const char *bytes, size_t length, const char *file);
void wf_advance(wf_lexer *lexer);
/* Fails with file:line:column before the message, and jumps to `escape`. */
WF_PRINTF(4)
_Noreturn void wf_fail_at(wf_lexer *lexer, const char *at, wf_status status, const char *format, ...);
/* Says what was wanted in place of the current token. */
_Noreturn void wf_fail_expected(wf_lexer *lexer, const char *wanted);

typedef struct {
    char text[WF_MAX_NAME + 1];
} wf_word;

/* The text of a name, or that of a number without its underscores. */
wf_word wf_word_of(wf_token token);

#endif
