#include "tool/cmd/doctor/results.h"
#include "base/array.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *check_name(const check *made)
{
    static const char *const uses[LINK_USES] = {[LINK_KERNEL_STORES] = "kernel-stores",
                                                [LINK_KERNEL_LOADS] = "kernel-loads",
                                                [LINK_IPC] = "ipc"};
    if (made->use != LINK_COPIES)
        return uses[made->use];
    return made->compressed ? "compressed" : route_name(made->route);
}

sentence check_sentence(const check *made)
{
    sentence said;
    snprintf(said.text, sizeof said.text, "%s -> %s, %s on %s memory: %s: %s",
             made->pair.src->info.name, made->pair.dst->info.name, check_name(made),
             memory_name(made->memory), ferry_verdict_name(made->verdict), made->detail);
    return said;
}

void doctor_add_check(doctor_results *self, const check *made)
{
    if (!array_reserve(&self->checks, &self->check_capacity, self->check_count + 1, sizeof *made)) {
        self->incomplete = true;
        return;
    }
    self->checks[self->check_count++] = *made;
}

void doctor_note(doctor_results *self, const advice *kind, const char *format, ...)
{
    finding fresh = {.kind = kind};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < self->finding_count; i++)
        if (self->findings[i].kind == kind && strcmp(self->findings[i].text, fresh.text) == 0)
            return;

    if (!array_reserve(&self->findings, &self->finding_capacity, self->finding_count + 1,
                       sizeof fresh)) {
        self->incomplete = true;
        return;
    }
    finding *findings = self->findings;
    /* Findings are sorted by severity, and those of one kind stay together. */
    size_t at = 0;
    while (at < self->finding_count && findings[at].kind->severity >= kind->severity &&
           !(at > 0 && findings[at - 1].kind == kind && findings[at].kind != kind))
        at++;
    memmove(&findings[at + 1], &findings[at], (self->finding_count++ - at) * sizeof *findings);
    findings[at] = fresh;
}

void doctor_results_close(doctor_results *self)
{
    free(self->findings);
    free(self->checks);
    pair_list_close(&self->devices);
}
