#include "tool/report/profile_report.h"

#include "base/error.h"
#include "tool/common/output.h"
#include "tool/report/html_parts.h"
#include "tool/report/json.h"
#include "tool/report/profile_layout.h"

typedef struct judged {
    const profile *profile;
    verdict verdict;
} judged;

static ferry_status write_page(FILE *out, const void *content)
{
    const judged *report = content;
    const profile_sums *sums = report->profile->sums;
    char source[PROFILE_TEXT_SIZE] = "";
    for (size_t i = 0, used = 0; i < sums->format_count && used < sizeof source; i++)
        used += (size_t)snprintf(source + used, sizeof source - used, "%s %s",
                                 i ? "," : "Read from:", sums->formats[i]);
    html_begin(out, "GPU transfers", source);
    profile_lay_out(out, &page_style, report->profile, &report->verdict);
    html_end(out);
    return FERRY_OK;
}

ferry_status profile_report(const profile *p, const report_request *request)
{
    machine *m = NULL;
    if (request->machine_file)
        TRY(machine_load(&request->machine_file, 1, &m));
    judged report = {.profile = p};
    profile_judge(p, m, &report.verdict);
    machine_free(m);
    if (request->html)
        TRY(output_write(request->html, write_page, &report));
    if (request->stream && request->json)
        return json_print_to(request->stream, profile_json(p, &report.verdict));
    if (request->stream)
        profile_lay_out(request->stream, &terminal_style, p, &report.verdict);
    return FERRY_OK;
}
