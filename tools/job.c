#include "job.h"
#include "element.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 1 << 28 };

/* It stays open: an intrinsic is registered for the life of the process. */
static void load_plugin(const char *path)
{
    char *file =
        formatted("%s%s", strchr(path, '/') ? "" : "./", path); /* a file, not a name to search for */
    void *library = dlopen(file, RTLD_NOW);
    free(file);
    wf_status (*start)(void) = library ? (wf_status (*)(void))dlsym(library, "wavefuse_plugin") : NULL;
    if (!start)
        die(EXIT_BAD_INPUT, "--plugin: %s", dlerror());
    protect_input(path);
    if (start() != WF_OK)
        die(EXIT_BAD_INPUT, "--plugin %s: %s", path, wf_last_error());
}

void job_take(job *j, arguments *args, const char *help)
{
    bool given = false;
    if (take_flag(args, "--help", &given) || take_flag(args, "-h", &given)) {
        fputs(help, stdout);
        exit(finish(0));
    }
    if (take_flag(args, "--version", &given)) {
        printf("wavefuse %s\n", wf_version());
        exit(finish(0));
    }
    const char *plugin = NULL;
    if (take_value(args, "--plugin", &plugin)) {
        load_plugin(plugin);
        return;
    }
    if (take_list(args, "--set", &j->settings) || take_flag(args, "--json", &j->json) ||
        take_flag(args, "--verbose", &j->verbose) || take_bit(args, "--unfused", &j->flags, WF_UNFUSED) ||
        take_bit(args, "--batch-invariant", &j->flags, WF_BATCH_INVARIANT) ||
        take_bit(args, "--fast-math", &j->flags, WF_FAST_MATH) ||
        take_bit(args, "--link-with-comgr", &j->flags, WF_LINK_WITH_COMGR) ||
        take_bit(args, "--no-cache", &j->flags, WF_NO_CACHE) ||
        take_count(args, "--compute-units", INT32_MAX, &j->compute_units))
        return;
    const char *word = *args->next++;
    if (word[0] == '-' && word[1])
        die(EXIT_BAD_INPUT, "unknown option %s; see --help", word);
    if (j->path)
        die(EXIT_BAD_INPUT, "one trace at a time, but both %s and %s were given", j->path, word);
    j->path = word;
}

static void print_log(wf_log_level level, const char *message, void *user)
{
    const job *j = user;
    if (level == WF_LOG_WARNING || j->verbose)
        fprintf(stderr, "%s%s\n", level == WF_LOG_WARNING ? "warning: " : "", message);
}

static wf_number parse_number(const wf_parameter_info *parameter, const char *text)
{
    const element_format *format = format_of(parameter->dtype);
    wf_number number = {0};
    bool valid = false;
    if (is_float(parameter->dtype)) {
        char *end = NULL;
        number.f = strtod(text, &end);
        valid = end != text && *end == '\0';
    } else if (parameter->dtype == WF_BOOL &&
               (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)) {
        number.i = strcasecmp(text, "true") == 0;
        valid = true;
    } else {
        valid = parse_integer(text, &number.i) && number.i >= format->min && number.i <= format->max;
    }
    if (!valid)
        die(EXIT_BAD_INPUT, "--set %s: '%s' is not a value of type %s", parameter->name, text,
            wf_dtype_name(parameter->dtype));
    return number;
}

static _Noreturn void refuse_setting(const wf_program_info *info, const char *setting)
{
    char *names = formatted("%s", info->dim_count + info->scalar_count ? "" : " none");
    for (size_t i = 0; i < info->dim_count + info->scalar_count; i++) {
        const wf_parameter_info *p = i < info->dim_count ? info->dims[i] : info->scalars[i - info->dim_count];
        char *longer = formatted("%s%s %s", names, i ? "," : "", p->name);
        free(names);
        names = longer;
    }
    die(EXIT_BAD_INPUT, "--set %s: give NAME=VALUE for a dim or a scalar; the trace has%s", setting, names);
}

static void apply_setting(job *j, const wf_program_info *info, const char *setting)
{
    const char *text = NULL;
    for (size_t i = 0; i < info->dim_count; i++)
        if ((text = value_for(setting, info->dims[i]->name))) {
            if (!parse_integer(text, &j->dims[i]) || j->dims[i] < 0)
                die(EXIT_BAD_INPUT, "--set %s: a dim is a whole number, 0 or more", setting);
            return;
        }
    for (size_t i = 0; i < info->scalar_count; i++)
        if ((text = value_for(setting, info->scalars[i]->name))) {
            j->scalars[i] = parse_number(info->scalars[i], text);
            return;
        }
    refuse_setting(info, setting);
}

/* The names come from a program that costs no compile: the reference, or the one in the file. */
static void read_parameters(job *j)
{
    wf_program *program = job_program(j, j->trace ? "ref" : NULL);
    wf_program_info *info = job_inspect(j, program);
    j->imported_flags = j->trace ? 0 : info->flags;
    j->dim_count = info->dim_count;
    j->scalar_count = info->scalar_count;
    j->dims = allocate(info->dim_count, sizeof *j->dims);
    j->scalars = allocate(info->scalar_count, sizeof *j->scalars);
    for (size_t i = 0; i < info->dim_count; i++)
        j->dims[i] = info->dims[i]->default_value.i;
    for (size_t i = 0; i < info->scalar_count; i++)
        j->scalars[i] = info->scalars[i]->default_value;
    for (size_t i = 0; i < j->settings.count; i++)
        apply_setting(j, info, j->settings.at[i]);
    wf_free(info);
    wf_program_free(program);
}

static wf_trace *parse(const char *text, size_t length, const char *path)
{
    wf_trace *trace = NULL;
    if (wf_trace_parse(text, length, path, &trace) == WF_OK)
        return trace;
    /* The message starts with file:line:column, which editors look for at the start of a line. */
    fprintf(stderr, "%s\n", wf_last_error());
    exit(EXIT_BAD_INPUT);
}

void job_open(job *j)
{
    if (!j->path)
        die(EXIT_BAD_INPUT, "no trace was given; see --help");
    wf_set_log(print_log, j);
    j->file = read_file(j->path, MAX_FILE_BYTES, &j->file_length);
    size_t magic_bytes = strlen(WF_FILE_MAGIC);
    if (j->file_length < magic_bytes || memcmp(j->file, WF_FILE_MAGIC, magic_bytes) != 0)
        j->trace = parse(j->file, j->file_length, j->path);
    else if (j->flags & ~(uint32_t)WF_NO_CACHE || j->compute_units)
        die(EXIT_BAD_INPUT, "%s is compiled already, so options for the compiler do not apply", j->path);
    read_parameters(j);
}

static wf_program *compile(const job *j, wf_trace *trace, const char *target)
{
    wf_compile_options options = {.size = sizeof options,
                                  .target = target,
                                  .flags = j->flags,
                                  .dims = j->dims,
                                  .dim_count = j->dim_count,
                                  .compute_units = (uint32_t)j->compute_units};
    wf_program *program = NULL;
    must_support(wf_compile(trace, &options, &program));
    return program;
}

static wf_program *import(const job *j, const char *target)
{
    wf_program *program = NULL;
    if (wf_import(j->file, j->file_length, target, &program) != WF_OK)
        die(EXIT_BAD_INPUT, "%s: %s", j->path, wf_last_error());
    return program;
}

/* An exported program holds no reference, but it does hold its trace. */
static wf_program *compile_exported_trace(const job *j, const char *target)
{
    wf_program *exported = import(j, NULL);
    size_t length = 0;
    char *text = job_show(j, exported, WF_VIEW_TRACE, &length);
    wf_trace *trace = parse(text, length, j->path);
    wf_program *program = compile(j, trace, target);
    wf_trace_free(trace);
    wf_free(text);
    wf_program_free(exported);
    return program;
}

wf_program *job_program(const job *j, const char *target)
{
    if (j->trace)
        return compile(j, j->trace, target);
    return target && strcmp(target, "ref") == 0 ? compile_exported_trace(j, target) : import(j, target);
}

wf_program_info *job_inspect(const job *j, wf_program *program)
{
    wf_program_info *info = NULL;
    must(wf_inspect(program, j->dims, j->dim_count, &info));
    return info;
}

wf_report *job_explain(const job *j, wf_program *program)
{
    wf_report *report = NULL;
    wf_status status = wf_explain(program, j->dims, j->dim_count, &report);
    must(status == WF_ERR_UNSUPPORTED ? WF_OK : status);
    return report;
}

char *job_show(const job *j, wf_program *program, wf_view view, size_t *length)
{
    char *text = NULL;
    must_support(wf_show(program, j->dims, j->dim_count, view, &text, length));
    return text;
}

/* An exported program runs without the plugin that its trace needs to be read. Its rules then stay zero. */
wf_check_rule *job_check_rules(const job *j, wf_program *program, size_t buffer_count)
{
    wf_check_rule *rules = allocate(buffer_count, sizeof *rules);
    rules->size = sizeof *rules;
    size_t length = 0;
    char *text = j->trace ? NULL : job_show(j, program, WF_VIEW_TRACE, &length);
    wf_trace *trace = j->trace;
    if (trace || wf_trace_parse(text, length, j->path, &trace) == WF_OK)
        must(wf_check_rules(trace, j->flags | j->imported_flags, j->dims, j->dim_count, rules, buffer_count));
    if (trace != j->trace)
        wf_trace_free(trace);
    wf_free(text);
    return rules;
}

void job_close(job *j)
{
    wf_set_log(NULL, NULL);
    if (j->trace)
        wf_trace_free(j->trace);
    free(j->settings.at);
    free(j->file);
    free(j->dims);
    free(j->scalars);
}
