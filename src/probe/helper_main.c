/* gpuferry-probe: tries one pair's routes for the library. helper.h has the protocol. */
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/helper.h"
#include "probe/trial.h"

static void send_answer(json_t *message)
{
    char *text = json_dumps(message, JSON_COMPACT);
    if (!text || dprintf(HELPER_FD, "%s\n", text) < 0)
        _exit(1);
    free(text);
    json_decref(message);
}

/* The alarm ends a hung helper whose parent has gone. */
static void announce_step(int64_t limit_ms)
{
    alarm((unsigned)(limit_ms / 1000 + 3));
    send_answer(json_pack("{sI}", "limit_ms", (json_int_t)limit_ms));
}

static ferry_status read_side(engine *e, json_t *request, const device **on, ferry_memory *kind)
{
    int api;
    int memory;
    const char *identity;
    if (json_unpack(request, "{si ss si}", "api", &api, "identity", &identity, "memory", &memory) ||
        !backend_of((ferry_api)api))
        return fail(FERRY_INVALID, HELPER_NAME " was given a bad request");
    const device *devices;
    size_t count;
    TRY(engine_devices(e, (ferry_api)api, &devices, &count));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(identity_of(&devices[i]).text, identity) == 0) {
            *on = &devices[i];
            *kind = (ferry_memory)memory;
            return FERRY_OK;
        }
    }
    return fail(FERRY_NOT_FOUND, "a new process does not see the device %s", identity);
}

static void expect_driver(const json_t *side)
{
    const backend *ops = backend_of((ferry_api)json_integer_value(json_object_get(side, "api")));
    const char *library = json_string_value(json_object_get(side, "library"));
    if (ops && ops->expect_driver && library)
        ops->expect_driver(library);
}

static ferry_status open_trial(json_t *request, trial *out)
{
    settings config;
    engine *e;
    pair_key key = {.apart = json_is_true(json_object_get(request, "apart"))};
    /* Timings are shared with other programs, so this one's settings must not colour them. */
    TRY(settings_load(&(ferry_options){.staging_limit = 256 * MIB}, &config));
    config.proof_timeout_ms = (uint32_t)json_integer_value(json_object_get(request, "timeout_ms"));
    expect_driver(json_object_get(request, "src"));
    expect_driver(json_object_get(request, "dst"));
    TRY(engine_create(&config, &e));
    TRY(read_side(e, json_object_get(request, "src"), &key.src, &key.src_kind));
    TRY(read_side(e, json_object_get(request, "dst"), &key.dst, &key.dst_kind));
    return trial_open(e, &key, true, out);
}

static void try_protocols(trial *t, uint32_t protocols)
{
    t->on_step = announce_step;
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        if (!(protocols & PROTOCOL_BIT(protocol)))
            continue;
        proof_result found;
        send_answer(json_pack("{ss}", "trying", protocol_name(protocol)));
        trial_run(t, protocol, &found);
        send_answer(json_pack("{so}", "result", result_to_json(&found)));
        /* The driver is in no state to judge another route. */
        if (verdict_is_fault(found.result))
            return;
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs(HELPER_NAME " is started by libgpuferry. To try the routes, run: gpuferry doctor\n",
              stderr);
        return 2;
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
#ifdef SYS_close_range
    syscall(SYS_close_range, HELPER_FD + 1, ~0U, 0); /* whatever the application left open */
#endif
    send_answer(json_pack("{ss}", "version", HELPER_VERSION));
    if (strcmp(argv[1], HELPER_VERSION) != 0)
        return 2;

    announce_step(SETUP_LIMIT_MS);
    json_t *request = json_loads(argv[2], 0, NULL);
    trial t;
    if (open_trial(request, &t) == FERRY_OK)
        try_protocols(&t, (uint32_t)json_integer_value(json_object_get(request, "methods")));
    else
        send_answer(json_pack("{ss}", "refusal", error_text()));
    _exit(0); /* a driver's exit handlers may wait for a copy that hangs */
}
