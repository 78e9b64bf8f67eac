/* format.h: the program file, which is both what wf_export gives and an entry of the disk cache.
 *
 * docs/embedding.md describes the layout. The reader trusts nothing: what it accepts can be inspected and
 * bound without a further check.
 */
#ifndef WF_RUNTIME_FORMAT_H
#define WF_RUNTIME_FORMAT_H

#include "base/text.h"
#include "runtime/program.h"

enum { WF_FORMAT_VERSION = 2, WF_MAX_FILE_BYTES = 1 << 30 };

/* Begin, add `count` programs, then seal. `key` is the cache's, and zero in an exported file. */
void wf_file_begin(wf_text *file, wf_digest key, size_t count);
/* `variants` has one item per id, NULL for those to leave out. */
wf_status wf_file_add(wf_text *file, const wf_compiled *compiled, const char *text,
                      wf_variant *const *variants);
/* Sets the checksum. */
void wf_file_seal(void *bytes, size_t length);

/* The program for `target` (NULL for the first), from a file that must have `key`, unless that is NULL. */
wf_status wf_file_read(const void *bytes, size_t length, const wf_digest *key, const char *target,
                       wf_compiled **compiled);

#endif
