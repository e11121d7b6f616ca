#include "tool/cmd/replay_options.h"

#include <string.h>
#include <unistd.h>

#include "base/route_name.h"
#include "tool/cmd/trace/timeline.h"
#include "tool/profile/readers.h"
#include "tool/profile/what_if.h"

ferry_status replay_option_targets(const char *text, void *field)
{
    target_list *list = field;
    /* A file's name may hold a comma. */
    const char *separators = access(text, F_OK) == 0 ? "" : ",";
    do {
        size_t length = strcspn(text, separators);
        if (list->count == MAX_WHAT_IFS)
            return fail(FERRY_INVALID, "a report holds at most %d", MAX_WHAT_IFS);
        snprintf(list->names[list->count++], PATH_MAX, "%.*s", (int)length, text);
        text += length;
    } while (*text++);
    return FERRY_OK;
}

ferry_status replay_option_split(const char *text, void *field)
{
    (void)text;
    *(bool *)field = true;
    return FERRY_OK;
}

ferry_status replay_option_route(const char *text, void *field)
{
    TRY(route_from_name(text, field));
    if (*(ferry_route *)field == FERRY_ROUTE_LOCAL)
        return fail(FERRY_INVALID, "local is no route between two GPUs");
    return FERRY_OK;
}

static what_if_question question_at(const replay_settings *settings, size_t index)
{
    return (what_if_question){settings->targets.names[index], settings->split, settings->route};
}

ferry_status replay_check(const replay_settings *settings)
{
    if (!settings->targets.count && (settings->split || settings->route))
        return fail(FERRY_INVALID, "--split and --route need --what-if");
    for (size_t i = 0; i < settings->targets.count; i++) {
        what_if_question question = question_at(settings, i);
        TRY(what_if_check(&question));
    }
    return FERRY_OK;
}

static ferry_status use_log(const replay_settings *settings, profile *p)
{
    for (size_t i = 0; i < settings->targets.count; i++) {
        what_if_question question = question_at(settings, i);
        TRY(what_if_answer(&question, p));
    }
    if (!settings->timeline)
        return FERRY_OK;
    if (p->log->work_count)
        return output_write(settings->timeline, timeline_write, p->log);
    profile_note(p, "No timeline was written, since the input times no single copy or kernel.");
    return FERRY_OK;
}

ferry_status replay_load(const replay_settings *settings, const char *const *paths, size_t count,
                         profile **out)
{
    if (!settings->targets.count && !settings->timeline)
        return profile_load(paths, count, out);
    profile *p;
    TRY(profile_create(&p));
    ferry_status status = event_log_create(&p->log);
    if (status == FERRY_OK)
        status = profile_read_files(paths, count, p);
    if (status == FERRY_OK)
        status = use_log(settings, p);
    if (status == FERRY_OK)
        *out = p;
    else
        profile_free(p);
    return status;
}
