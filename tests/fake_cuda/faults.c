#include "fake_cuda/faults.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "fake_cuda/state.h"

enum { MAX_FAULTS = 64, ANY_DEVICE = -2 };

typedef struct fault_list {
    char text[1024];
    fault faults[MAX_FAULTS];
    size_t count;
} fault_list;

static fault_list active;

/* Ends `text` at its first `mark`, and gives what follows; NULL without one. */
static char *split_at(char *text, char mark)
{
    char *found = text ? strchr(text, mark) : NULL;
    if (!found)
        return NULL;
    *found = '\0';
    return found + 1;
}

static bool parse_end(const char *text, int *end)
{
    size_t number = 0;
    if (!text || strcmp(text, "*") == 0)
        *end = ANY_DEVICE;
    else if (strcmp(text, "host") == 0)
        *end = HOST;
    else if (text_to_size(text, &number) && number < MAX_DEVICES)
        *end = (int)number;
    else
        return false;
    return true;
}

static bool parse_fault(char *name, fault *parsed)
{
#define FAULT_ROW(id, text, value) {(text), (value)},
    static const struct {
        const char *name;
        size_t value;
    } kinds[] = {FAULTS(FAULT_ROW)};

    char *value = split_at(name, '=');
    char *src = split_at(name, ':');
    char *dst = split_at(src, '-');
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(name, kinds[i].name) != 0)
            continue;
        *parsed = (fault){.kind = (fault_kind)i, .value = kinds[i].value};
        return parse_end(src, &parsed->src) && parse_end(dst, &parsed->dst) &&
               (!value || text_to_size(value, &parsed->value));
    }
    return false;
}

bool faults_set(const char *text)
{
    fault_list list = {0};
    char words[sizeof list.text];
    if (strlen(text) >= sizeof words)
        return false;
    snprintf(list.text, sizeof list.text, "%s", text);
    memcpy(words, list.text, sizeof words);
    char *rest = NULL;
    for (char *word = strtok_r(words, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
        if (list.count == MAX_FAULTS || !parse_fault(word, &list.faults[list.count++]))
            return false;
    active = list;
    return true;
}

bool faults_update(const char *text)
{
    return strcmp(text, active.text) == 0 || faults_set(text);
}

static bool end_matches(int pattern, int end)
{
    return end == HOST ? pattern == HOST : pattern == ANY_DEVICE || pattern == driver.physical[end];
}

fault *fault_find(fault_kind kind, int src, int dst)
{
    for (fault *each = active.faults; each < active.faults + active.count; each++)
        if (each->kind == kind && end_matches(each->src, src) && end_matches(each->dst, dst))
            return each;
    return NULL;
}

bool fault_fires_once(fault_kind kind, int device)
{
    fault *found = fault_find(kind, device, device);
    return found && ++found->occasions == found->value;
}

bool fault_fires_onward(fault_kind kind, int device)
{
    fault *found = fault_find(kind, device, device);
    return found && ++found->occasions >= found->value;
}
