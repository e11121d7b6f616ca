#include "probe/helper.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "probe/child.h"
#include "probe/trial.h"

/* The helper notices most hangs itself, and should get to say so. */
enum { GRACE_MS = 500 };

typedef struct helper_run {
    uint32_t *protocols;
    result_sink *sink;
    void *argument;
    bool version_checked;
    protocol_id trying; /* PROTOCOL_COUNT between two */
    int64_t limit_ms;
} helper_run;

static void conclude(helper_run *run, const proof_result *found)
{
    *run->protocols &= ~PROTOCOL_BIT(run->trying);
    run->sink(run->argument, run->trying, found);
    run->trying = PROTOCOL_COUNT;
    run->limit_ms = SETUP_LIMIT_MS;
}

static ferry_status on_answer(helper_run *run, const json_t *message)
{
    const char *version = json_string_value(json_object_get(message, "version"));
    const char *refusal = json_string_value(json_object_get(message, "refusal"));
    const char *trying = json_string_value(json_object_get(message, "trying"));
    json_int_t limit_ms = json_integer_value(json_object_get(message, "limit_ms"));
    proof_result found;
    if (!run->version_checked && (!version || strcmp(version, HELPER_VERSION) != 0))
        return fail(FERRY_UNSUPPORTED, HELPER_NAME " is of another version than the library (%s)",
                    HELPER_VERSION);
    run->version_checked = true;
    if (refusal)
        return fail(FERRY_UNSUPPORTED, "%s", refusal);
    if (limit_ms > 0)
        run->limit_ms = limit_ms;
    else if (run->trying != PROTOCOL_COUNT &&
             result_from_json(json_object_get(message, "result"), &found))
        conclude(run, &found);
    else if (!version && !(trying && protocol_from_name(trying, &run->trying)))
        return fail(FERRY_SYSTEM_ERROR, HELPER_NAME " gave an answer that makes no sense");
    return FERRY_OK;
}

/* The helper has ended, or been ended, in the middle of a protocol. */
static ferry_status blame_route(helper_run *run, bool closed, int signal)
{
    if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP)
        return fail(FERRY_SYSTEM_ERROR, HELPER_NAME " was killed from outside");
    proof_result found = {.result = FERRY_VERDICT_CRASH};
    if (!closed || signal == SIGALRM) {
        found.result = FERRY_VERDICT_HANG;
        snprintf(found.detail, sizeof found.detail, "a test copy did not finish within %.3g s",
                 (double)run->limit_ms / 1000);
    } else {
        snprintf(found.detail, sizeof found.detail, "the test process died in the driver%s%s",
                 signal ? ": " : "", signal ? strsignal(signal) : "");
    }
    conclude(run, &found);
    return FERRY_OK;
}

static ferry_status read_answers(child *helper, helper_run *run, const atomic_bool *stop)
{
    uint32_t before = *run->protocols;
    ferry_status status = FERRY_OK;
    while (status == FERRY_OK && *run->protocols) {
        const char *line = child_read_line(helper, clock_deadline(run->limit_ms + GRACE_MS), stop);
        if (!line)
            break;
        json_t *message = json_loads(line, 0, NULL);
        status = on_answer(run, message);
        json_decref(message);
    }
    int signal = child_finish(helper);
    TRY(status);
    if (*stop)
        return fail(FERRY_INVALID, "the context was closed");
    if (run->trying != PROTOCOL_COUNT)
        return blame_route(run, helper->closed, signal);
    if (*run->protocols == before)
        return fail(FERRY_SYSTEM_ERROR, HELPER_NAME " %s before it could try a route",
                    helper->closed ? "ended" : "hung");
    return FERRY_OK;
}

static json_t *side_to_json(const device *on, ferry_memory kind)
{
    return json_pack("{si ss ss* si}", "api", (int)on->backend->api, "identity",
                     identity_of(on).text, "library", on->library, "memory", (int)kind);
}

static ferry_status start(const settings *config, const pair_key *key, uint32_t protocols,
                          child *out)
{
    json_t *request =
        json_pack("{so so sb si si}", "src", side_to_json(key->src, key->src_kind), "dst",
                  side_to_json(key->dst, key->dst_kind), "apart", key->apart, "methods",
                  (int)protocols, "timeout_ms", (int)config->proof_timeout_ms);
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!text)
        return fail(FERRY_NO_MEMORY, "no memory to start " HELPER_NAME);
    char name[] = HELPER_NAME;
    char version[] = HELPER_VERSION;
    ferry_status status = child_start((char *[]){name, version, text, NULL}, HELPER_FD, out);
    free(text);
    return status;
}

ferry_status helper_try(const settings *config, const pair_key *key, uint32_t *protocols,
                        const atomic_bool *stop, result_sink *sink, void *argument)
{
    if (key->src->exclusive || key->dst->exclusive)
        return fail(FERRY_UNSUPPORTED, "%s is in exclusive mode, so no helper process can open it",
                    (key->src->exclusive ? key->src : key->dst)->name);
    while (*protocols) {
        child helper;
        helper_run run = {NULL, sink, argument, false, PROTOCOL_COUNT, SETUP_LIMIT_MS};
        run.protocols = protocols;
        TRY(start(config, key, *protocols, &helper));
        TRY(read_answers(&helper, &run, stop));
    }
    return FERRY_OK;
}
