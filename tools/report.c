#include "report.h"
#include "cli.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Names ---- */

/* The length of the well-formed UTF-8 sequence at `s`, or 0. */
static int utf8_length(const unsigned char *s)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*s < 0x80)
        return 1;
    int length = *s >= 0xF8 ? 0 : *s >= 0xF0 ? 4 : *s >= 0xE0 ? 3 : *s >= 0xC0 ? 2 : 0;
    unsigned code = *s & (0x7Fu >> length);
    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3F);
    }
    return code < least[length] || code > 0x10FFFF || code >> 11 == 0xD800 >> 11 ? 0 : length;
}

char *safe_name(const char *name)
{
    char *safe = allocate(strlen(name) + 1, 3), *to = safe;
    for (const unsigned char *from = (const unsigned char *)name; *from;) {
        int length = utf8_length(from);
        bool control = *from == 0xC2 && from[1] < 0xA0;
        if ((length > 1 && !control) || isalnum(*from) || *from == '_' ||
            (to != safe && strchr(".-", *from))) {
            to = mempcpy(to, from, length);
            from += length;
        } else {
            to += sprintf(to, "%%%02X", *from++);
        }
    }
    return safe;
}

char *shape_text(int rank, const int64_t *shape)
{
    char *text = allocate(rank + 1, sizeof ", -9223372036854775808"), *to = text;
    *to++ = '[';
    for (int axis = 0; axis < rank; axis++)
        to += sprintf(to, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    *to = ']';
    return text;
}

/* ---- JSON ---- */

static int depth;
static bool needs_comma;
static FILE *redirected;

void json_redirect(FILE *file) { redirected = file; }
static FILE *out(void) { return redirected ? redirected : stdout; }

static void put_string(const char *text)
{
    putc('"', out());
    for (const unsigned char *s = (const unsigned char *)text; *s;) {
        int length = utf8_length(s);
        if (*s == '"' || *s == '\\' || *s == '\n')
            fprintf(out(), "\\%c", *s == '\n' ? 'n' : *s);
        else if (*s < ' ' || *s == '<' || !length)
            fprintf(out(), "\\u%04x", length ? *s : 0xFFFD);
        else
            fwrite(s, 1, length, out());
        s += length ? length : 1;
    }
    putc('"', out());
}

static void start_value(const char *key)
{
    if (needs_comma)
        fputs(", ", out());
    needs_comma = true;
    if (key) {
        put_string(key);
        fputs(": ", out());
    }
}

void json_open(const char *key, char bracket)
{
    start_value(key);
    putc(bracket, out());
    depth++;
    needs_comma = false;
}

void json_close(char bracket)
{
    putc(bracket, out());
    needs_comma = --depth > 0;
    if (depth == 0)
        putc('\n', out());
}

void json_string(const char *key, const char *value)
{
    start_value(key);
    if (value)
        put_string(value);
    else
        fputs("null", out());
}

void json_integer(const char *key, uint64_t value)
{
    start_value(key);
    fprintf(out(), "%" PRIu64, value);
}

void json_integers(const char *key, const uint32_t *values, size_t count)
{
    json_open(key, '[');
    for (size_t i = 0; i < count; i++)
        json_integer(NULL, values[i]);
    json_close(']');
}

void json_number(const char *key, double value)
{
    start_value(key);
    if (isfinite(value))
        fprintf(out(), "%.6g", value);
    else
        fputs("null", out());
}

void json_bool(const char *key, bool value)
{
    start_value(key);
    fputs(value ? "true" : "false", out());
}

/* ---- Programs ---- */

void keep_counts(launch_counts *kept, const wf_counts *counts)
{
    free_counts(kept);
    const char **names = allocate(counts->opcode_count, sizeof *names);
    uint64_t *executions = allocate(counts->opcode_count, sizeof *executions);
    for (size_t i = 0; i < counts->opcode_count; i++) {
        names[i] = formatted("%s", counts->opcode_names[i]);
        executions[i] = counts->opcode_executions[i];
    }
    *kept = (launch_counts){.counted = true, .counts = *counts};
    kept->counts.opcode_names = names;
    kept->counts.opcode_executions = executions;
}

void free_counts(launch_counts *kept)
{
    for (size_t i = 0; i < kept->counts.opcode_count; i++)
        free((void *)kept->counts.opcode_names[i]);
    free((void *)kept->counts.opcode_names);
    free((void *)kept->counts.opcode_executions);
}

static uint64_t volume(const uint32_t sizes[3]) { return (uint64_t)sizes[0] * sizes[1] * sizes[2]; }

static bool is_shown(const wf_program_info *info, size_t launch, size_t only)
{
    return volume(info->launches[launch]->grid) > 0 && (only == EVERY_LAUNCH || only == launch);
}

static void json_launch(const wf_launch_info *launch)
{
    json_string("kernel", launch->kernel);
    json_string("plan", launch->plan);
    json_integers("grid", launch->grid, 3);
    json_integers("block", launch->block, 3);
    json_integer("vgprs", launch->vgprs);
    json_integer("sgprs", launch->sgprs);
    json_integer("lds_bytes", launch->lds_bytes);
    json_integer("scratch_bytes", launch->scratch_bytes);
    json_integer("code_bytes", launch->code_bytes);
    json_integer("waves_per_simd", launch->waves_per_simd);
    json_string("occupancy_limit", launch->occupancy_limit);
}

static void json_redone(const wf_report *report, const wf_launch_report *launch)
{
    json_open("redone", '[');
    for (size_t i = 0; i < launch->redone_count; i++) {
        const wf_redone_work *work = launch->redone[i];
        json_open(NULL, '{');
        json_string("value", report->values[work->value]->name);
        json_number("times", work->times);
        json_number("share", work->share);
        json_integer("first_launch", work->first_launch + 1);
        json_close('}');
    }
    json_close(']');
}

static void json_estimate(const wf_report *report, size_t number)
{
    const wf_launch_report *launch = report ? report->launches[number] : NULL;
    json_number("estimate_us", launch ? launch->seconds * 1e6 : NAN);
    json_string("bound", launch ? launch->bound : NULL);
    if (!launch)
        return;
    json_open("bounds_us", '{');
    json_number("memory", launch->memory_seconds * 1e6);
    json_number("vector", launch->vector_seconds * 1e6);
    json_number("matrix", launch->matrix_seconds * 1e6);
    json_number("lds", launch->lds_seconds * 1e6);
    json_number("latency", launch->latency_seconds * 1e6);
    json_close('}');
    json_number("fill", launch->fill);
    json_integer("model_bytes", launch->bytes);
    json_redone(report, launch);
    json_integers("lines", launch->lines, launch->line_count);
    json_open("values", '[');
    for (size_t i = 0; i < launch->value_count; i++)
        json_string(NULL, report->values[launch->values[i]]->name);
    json_close(']');
}

static void json_counts(const wf_counts *counts)
{
    json_integer("instructions", counts->instructions);
    json_integer("bytes_touched", counts->bytes_read + counts->bytes_written);
    json_integer("bytes_requested", counts->bytes_requested);
    json_integer("global_accesses", counts->global_accesses);
    json_integer("global_lines", counts->global_lines);
    json_integer("lds_conflict_cycles", counts->lds_conflict_cycles);
    json_open("opcodes", '{');
    for (size_t i = 0; i < counts->opcode_count; i++)
        json_integer(counts->opcode_names[i], counts->opcode_executions[i]);
    json_close('}');
}

static void json_buffer(const wf_buffer_info *buffer)
{
    static const char *const roles[] = {
        [WF_ROLE_INPUT] = "input", [WF_ROLE_STORED] = "stored", [WF_ROLE_OUTPUT] = "output"};
    json_open(NULL, '{');
    json_string("name", buffer->name);
    json_string("role", roles[buffer->role]);
    json_string("dtype", wf_dtype_name(buffer->type.dtype));
    json_open("shape", '[');
    for (int axis = 0; axis < buffer->type.rank; axis++)
        json_integer(NULL, buffer->type.shape[axis]);
    json_close(']');
    json_close('}');
}

void json_program(const wf_program_info *info, const wf_report *report, const launch_counts *counts,
                  size_t only)
{
    json_string("target", info->target);
    json_number("compile_ms", info->compile_ms);
    json_string("cache", info->cache_hit ? "hit" : "miss");
    json_string("reason", info->reason);
    json_string("variant", info->variant);
    json_integer("min_bytes", info->min_bytes);
    json_integer("workspace_bytes", info->workspace_bytes);
    json_number("estimate_us", report ? report->seconds * 1e6 : NAN);
    json_open("buffers", '[');
    for (size_t i = 0; i < info->buffer_count; i++)
        json_buffer(info->buffers[i]);
    json_close(']');
    json_open("launches", '[');
    for (size_t i = 0; i < info->launch_count; i++) {
        if (!is_shown(info, i, only))
            continue;
        json_open(NULL, '{');
        json_integer("number", i + 1);
        json_launch(info->launches[i]);
        json_estimate(report, i);
        if (counts && counts[i].counted)
            json_counts(&counts[i].counts);
        json_close('}');
    }
    json_close(']');
}

void print_program(const wf_program_info *info, const wf_report *report, const launch_counts *counts,
                   size_t only)
{
    printf("%s for %s in %.1f ms (%s)\n", info->cache_hit ? "loaded" : "compiled", info->target,
           info->compile_ms, info->reason);
    uint64_t touched = 0;
    for (size_t i = 0; i < info->launch_count; i++) {
        const wf_launch_info *launch = info->launches[i];
        if (!is_shown(info, i, only))
            continue;
        printf("launch %s (%s): %" PRIu64 " x %" PRIu64 " threads, %u VGPRs, %u B of LDS, %u B of scratch\n",
               launch->kernel, launch->plan, volume(launch->grid), volume(launch->block), launch->vgprs,
               launch->lds_bytes, launch->scratch_bytes);
        if (report)
            printf("  by the model: %.1f us, bound by %s\n", report->launches[i]->seconds * 1e6,
                   report->launches[i]->bound);
        if (!counts || !counts[i].counted)
            continue;
        const wf_counts *c = &counts[i].counts;
        touched += c->bytes_read + c->bytes_written;
        printf("  simulated: %" PRIu64 " instructions, %" PRIu64 " B requested, %" PRIu64
               " LDS conflict cycles\n",
               c->instructions, c->bytes_requested, c->lds_conflict_cycles);
    }
    if (touched)
        printf("touched %" PRIu64 " B; the minimum is %" PRIu64 " B\n", touched, info->min_bytes);
}
