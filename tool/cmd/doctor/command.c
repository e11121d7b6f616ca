/* gpuferry doctor: its options, and the order of its checks. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "tool/cmd/doctor/report.h"
#include "tool/cmd/options.h"
#include "tool/cmd/session.h"
#include "tool/report/terminal.h"

typedef struct doctor_settings {
    const char *from, *to;
    const char *html;
    const char *root;
} doctor_settings;

static const advice no_devices = {"devices", HTML_WARNING,
                                  "No GPU driver is installed, or this process cannot see it.",
                                  "`gpuferry devices` gives the reason for CUDA and for OpenCL."};

static ferry_status option_folder(const char *text, void *field)
{
    struct stat about;
    if (stat(text, &about) != 0 || !S_ISDIR(about.st_mode))
        return fail(FERRY_INVALID, "\"%s\" is not a folder", text);
    return option_text(text, field);
}

#define FIELD(name) offsetof(doctor_settings, name)

static const option_spec options[] = {
    {"from", "DEVICE", "only pairs with this source", option_text, FIELD(from)},
    {"to", "DEVICE", "only pairs with this destination", option_text, FIELD(to)},
    {"html", "FILE", "also write the findings and rates as one page", option_text, FIELD(html)},
    {"root", "FOLDER", "read sys/, proc/, etc/ and usr/ below this folder", option_folder,
     FIELD(root)},
};

static void examine_pairs(doctor_results *self, bool print)
{
    for (size_t i = 0; i < self->devices.count; i++) {
        device_pair pair = self->devices.pairs[i];
        char label[64];
        snprintf(label, sizeof label, "%s -> %s", pair.src->info.name, pair.dst->info.name);
        ferry_memory memory = first_memory_for(pair);
        for (bool goes_on = true; goes_on;) {
            size_t first_new = self->check_count;
            progress_show(i, self->devices.count, label);
            goes_on = examine_routes(self, pair, &memory);
            progress_clear();
            if (print)
                doctor_print_checks(self, first_new);
            else
                doctor_complain(self, first_new);
        }
    }
    if (self->devices.count == 0)
        doctor_note(self, &no_devices, "there is no CUDA or OpenCL device to examine");
}

static ferry_status examine(doctor_results *self, ferry_context *context, invocation *call)
{
    const doctor_settings *settings = call->settings;
    TRY(pair_list_open(&self->devices, context, settings->from, settings->to));
    if (!call->json)
        doctor_print_devices(self);
    examine_pairs(self, !call->json);
    examine_pci(self);
    examine_software(self);
    if (self->incomplete)
        return fail(FERRY_NO_MEMORY, "no memory for the findings");
    for (size_t i = 0; i < self->check_count; i++)
        if (check_is_fault(&self->checks[i]))
            call->exit_code = EXIT_FAULT;
    if (call->json)
        TRY(doctor_print_json(self));
    else
        doctor_print_findings(self);
    return settings->html ? doctor_write_page(self, context, settings->html) : FERRY_OK;
}

static ferry_status run_checks(ferry_context *context, invocation *call)
{
    const doctor_settings *settings = call->settings;
    doctor_results self = {.root = settings->root ? settings->root : ""};
    ferry_status status = examine(&self, context, call);
    doctor_results_close(&self);
    return status;
}

static ferry_status run(invocation *call)
{
    return with_context(call, run_checks);
}

const command doctor_command = {
    .name = "doctor",
    .summary = "Try every route on every pair, and name what is wrong with the machine",
    .options = options,
    .option_count = COUNT_OF(options),
    .settings_size = sizeof(doctor_settings),
    .run = run,
};
