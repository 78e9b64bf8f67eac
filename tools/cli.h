/* cli.h: what every command needs: arguments, files, and ending with a message. Unlike the library, a command
 * stops at its first error. */
#ifndef WF_TOOLS_CLI_H
#define WF_TOOLS_CLI_H

#include "wavefuse.h"

enum { EXIT_FAILED = 1, EXIT_BAD_INPUT = 2 };

__attribute__((format(printf, 2, 3))) _Noreturn void die(int status, const char *format, ...);
/* Ends with the library's message unless `status` is WF_OK. */
void must(wf_status status);
/* The same for a call that was given a target by name, where one we lack is bad input. */
void must_support(wf_status status);
/* The exit status for main: `status`, unless standard output could not be written. */
int finish(int status);

void *allocate(size_t count, size_t size); /* zeroed */
__attribute__((format(printf, 1, 2))) char *formatted(const char *format, ...);

/* Marks a file that the command takes in. `path` must last, and "-" is standard input. */
void protect_input(const char *path);
/* Ends the command if `path`, which `option` chose and which may be NULL, is one of those files. */
void refuse_to_overwrite(const char *path, const char *option);
/* Protects the file too. */
void *read_file(const char *path, size_t limit, size_t *length);
void write_file(const char *path, const void *bytes, size_t length);
void make_folder(const char *path);

/* The arguments not yet read, ending in NULL. Each take_ function consumes the next one if it matches. */
typedef struct {
    char **next;
} arguments;

/* The values of an option that may be repeated. Start from {0}. */
typedef struct {
    const char **at;
    size_t count;
} string_list;

bool take_flag(arguments *args, const char *name, bool *flag);
bool take_bit(arguments *args, const char *name, uint32_t *flags, uint32_t bit);
bool take_value(arguments *args, const char *name, const char **value);
bool take_count(arguments *args, const char *name, int64_t limit, int64_t *count);
bool take_list(arguments *args, const char *name, string_list *list);

/* The VALUE of "NAME=VALUE" if NAME is `name`, else NULL. */
const char *value_for(const char *assignment, const char *name);
bool parse_integer(const char *text, int64_t *value);

#endif
