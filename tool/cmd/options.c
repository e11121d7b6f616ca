#include "tool/cmd/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

enum { MAX_OPTIONS = 32, RANGE_STEP = 4, MAX_SECONDS = 3600 };
enum { CODE_HELP = 'h', CODE_JSON = 256, CODE_FIRST_OWN };

static ferry_status read_option(const command *of, int code, const char *word, invocation *call)
{
    if (code == ':')
        return fail(FERRY_INVALID, "%s needs a value", word);
    if (code == '?') {
        char letter[] = {'-', (char)optopt, '\0'};
        return fail(FERRY_INVALID, "%s has no option %s; `gpuferry %s --help` lists them", of->name,
                    strncmp(word, "--", 2) == 0 ? word : letter, of->name);
    }
    call->help |= code == CODE_HELP;
    call->json |= code == CODE_JSON;
    if (code < CODE_FIRST_OWN)
        return FERRY_OK;
    const option_spec *spec = &of->options[code - CODE_FIRST_OWN];
    ferry_status status = spec->read(optarg, (char *)call->settings + spec->offset);
    return status == FERRY_OK ? FERRY_OK
                              : fail(FERRY_INVALID, "--%s: %s", spec->name, error_text());
}

ferry_status options_parse(const command *of, int argc, char **argv, invocation *call)
{
    if (of->option_count > MAX_OPTIONS)
        return fail(FERRY_INVALID, "%s declares more than %d options", of->name, MAX_OPTIONS);
    struct option table[2 + MAX_OPTIONS + 1] = {
        {"help", no_argument, NULL, CODE_HELP},
        {"json", no_argument, NULL, CODE_JSON},
    };
    for (size_t i = 0; i < of->option_count; i++) {
        int argument = of->options[i].value ? required_argument : no_argument;
        table[2 + i] =
            (struct option){of->options[i].name, argument, NULL, CODE_FIRST_OWN + (int)i};
    }
    for (int code; (code = getopt_long(argc, argv, ":h", table, NULL)) != -1;)
        TRY(read_option(of, code, argv[optind - 1], call));

    call->operands = argv + optind;
    call->operand_count = (size_t)(argc - optind);
    if (call->operand_count && !of->operands)
        return fail(FERRY_INVALID, "%s takes only options, but was given \"%s\"", of->name,
                    call->operands[0]);
    return FERRY_OK;
}

static void print_option(const char *name, const char *value, const char *help)
{
    char form[64];
    snprintf(form, sizeof form, "--%s %s", name, value ? value : "");
    printf("  %-20s %s\n", form, help);
}

void options_print_help(const command *of)
{
    printf("Usage: gpuferry %s [OPTIONS]%s%s\n\n%s.\n\nOptions:\n", of->name,
           of->operands ? " " : "", of->operands ? of->operands : "", of->summary);
    for (size_t i = 0; i < of->option_count; i++)
        print_option(of->options[i].name, of->options[i].value, of->options[i].help);
    print_option("json", NULL, "print one JSON object");
    print_option("help", NULL, "print this text");
}

ferry_status option_text(const char *text, void *field)
{
    *(const char **)field = text;
    return FERRY_OK;
}

ferry_status option_size(const char *text, void *field)
{
    size_t size;
    if (!text_to_size(text, &size))
        return fail(FERRY_INVALID, "\"%s\" is not a size such as 4096, 64K, 16M or 1G", text);
    if (size == 0)
        return fail(FERRY_INVALID, "a size must be at least 1 byte");
    *(size_t *)field = size;
    return FERRY_OK;
}

static ferry_status append_range(char *text, size_list *list)
{
    char *dots = strstr(text, "..");
    if (dots)
        *dots = '\0';
    size_t size;
    size_t last;
    TRY(option_size(text, &size));
    TRY(option_size(dots ? dots + 2 : text, &last));
    if (last < size)
        return fail(FERRY_INVALID, "the range from %s ends before it starts", text);
    for (;; size = size > last / RANGE_STEP ? last : size * RANGE_STEP) {
        if (list->count == SIZE_LIST_CAPACITY)
            return fail(FERRY_INVALID, "at most %d sizes are taken", SIZE_LIST_CAPACITY);
        list->values[list->count++] = size;
        if (size == last)
            return FERRY_OK;
    }
}

ferry_status option_sizes(const char *text, void *field)
{
    char *copy = strdup(text);
    if (!copy)
        return fail(FERRY_NO_MEMORY, "no memory for the sizes");
    ferry_status status = FERRY_OK;
    for (char *rest = copy; rest && status == FERRY_OK;)
        status = append_range(strsep(&rest, ","), field);
    free(copy);
    return status;
}

ferry_status option_seconds(const char *text, void *field)
{
    char *rest;
    double seconds = strtod(text, &rest);
    if (*rest || !(seconds > 0 && seconds <= MAX_SECONDS))
        return fail(FERRY_INVALID, "\"%s\" is not a number of seconds above 0 and up to %d", text,
                    MAX_SECONDS);
    *(double *)field = seconds;
    return FERRY_OK;
}
