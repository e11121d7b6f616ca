/*
 * A program that only copies: from before a pair's proof until after it, checking every byte. It
 * prints what it saw as JSON, and exits 1 on a failure or a wrong byte.
 *
 * Usage: probe_application SRC DST SIZE [pool] [once] [in-process] [force-peer]
 */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gpuferry/explain.h>

#include "base/route_name.h"
#include "base/text.h"

enum { COPIES_AFTER_PROOF = 2 };

typedef struct application {
    char **words; /* after the size, up to a NULL */
    size_t size;
    ferry_buffer *sent, *src, *dst, *received;
    uint64_t next_word;
} application;

static void must(ferry_status status)
{
    if (status == FERRY_OK)
        return;
    fprintf(stderr, "%s\n", ferry_last_error());
    exit(1);
}

static bool asked(const application *self, const char *word)
{
    char **each = self->words;
    while (*each && strcmp(*each, word) != 0)
        each++;
    return *each != NULL;
}

static ferry_buffer *allocate(ferry_context *context, const char *name, size_t size, bool pool)
{
    ferry_device *device;
    ferry_buffer *buffer;
    ferry_buffer_options options = {.size = sizeof options,
                                    .memory = pool ? FERRY_MEMORY_POOL : FERRY_MEMORY_DEFAULT,
                                    .flags = FERRY_BUFFER_SINGLE_DEVICE};
    must(ferry_device_find(context, name, &device));
    must(ferry_buffer_alloc(device, size, &options, &buffer));
    return buffer;
}

static ferry_route copy_and_check(application *self)
{
    uint64_t *words = ferry_buffer_native(self->sent);
    for (size_t i = 0; i < self->size / sizeof *words; i++)
        words[i] = ++self->next_word;
    ferry_report report = {.size = sizeof report};
    ferry_copy_options options = {.size = sizeof options, .report = &report};
    if (asked(self, "force-peer"))
        options.route = FERRY_ROUTE_PEER;
    must(ferry_copy(self->src, 0, self->sent, 0, self->size, NULL));
    must(ferry_copy(self->dst, 0, self->src, 0, self->size, &options));
    must(ferry_copy(self->received, 0, self->dst, 0, self->size, NULL));
    if (memcmp(words, ferry_buffer_native(self->received), self->size) != 0) {
        fprintf(stderr, "%s delivered wrong bytes\n", ferry_route_name(report.route));
        exit(1);
    }
    return report.route;
}

/* Reads the pair's state with ferry_explain(), which neither starts a proof nor waits for one. */
static ferry_explanation look_at(const application *self, ferry_route route)
{
    ferry_explanation told = {.size = sizeof told};
    must(ferry_explain(self->dst, self->src, self->size, NULL, route, &told));
    return told;
}

static bool proof_is_pending(const application *self)
{
    for (int route = FERRY_ROUTE_LOCAL; route < ROUTE_COUNT; route++)
        if (strstr(look_at(self, route).reason, "not proven yet"))
            return true;
    return false;
}

static void copy_throughout(application *self)
{
    json_t *routes = json_array();
    for (int left = asked(self, "once") ? 1 : COPIES_AFTER_PROOF; left > 0;) {
        left -= asked(self, "once") || !proof_is_pending(self);
        json_array_append_new(routes, json_string(ferry_route_name(copy_and_check(self))));
    }
    ferry_explanation peer = look_at(self, FERRY_ROUTE_PEER);
    json_t *seen = json_pack("{so ss ss}", "routes", routes, "peer",
                             ferry_verdict_name(peer.verdict), "why", peer.reason);
    json_dumpf(seen, stdout, 0);
    json_decref(seen);
}

int main(int argc, char **argv)
{
    application self = {0};
    if (argc < 4 || !text_to_size(argv[3], &self.size))
        return 2;
    self.words = argv + 4;
    ferry_context *context;
    ferry_options options = {.size = sizeof options,
                             .flags = asked(&self, "in-process") ? FERRY_OPEN_PROVE_IN_PROCESS : 0};
    must(ferry_open(&options, &context));
    self.sent = allocate(context, "host", self.size, false);
    self.received = allocate(context, "host", self.size, false);
    self.src = allocate(context, argv[1], self.size, asked(&self, "pool"));
    self.dst = allocate(context, argv[2], self.size, asked(&self, "pool"));
    copy_throughout(&self);
    ferry_buffer_release(self.dst);
    ferry_buffer_release(self.src);
    ferry_buffer_release(self.received);
    ferry_buffer_release(self.sent);
    must(ferry_close(context));
    return 0;
}
