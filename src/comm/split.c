/* Splitting a communicator: the new one's bootstrap runs on all-gathers over the old one. */
#include <stdio.h>
#include <stdlib.h>

#include "comm/call.h"
#include "comm/collective.h"
#include "comm/internal.h"

typedef struct split_choice {
    int color, key, rank;
} split_choice;

/* Some ranks of the old communicator. */
typedef struct subset {
    communicator *parent;
    unsigned number; /* of the split among the parent's collectives */
    int *members;    /* NULL: all */
    int rank, size;
    char problem[ERROR_TEXT_SIZE];
} subset;

static ferry_status wrap(communicator *c, void *data, size_t size, buffer_range *out)
{
    owned_memory memory = {
        .view = {
            .endpoint = c->engine->host, .base = data, .size = size, .address = (uintptr_t)data}};
    endpoint_hold(c->engine->host);
    *out = (buffer_range){.size = size};
    return buffer_create(c->header.context, &memory, false, &(ferry_buffer_options){0},
                         &out->buffer);
}

static int gather_in_subset(void *argument, const void *mine, void *all, size_t size)
{
    subset *s = argument;
    collective_args args = {.ranks = s->parent,
                            .spec = {.call = COLLECTIVE_ALL_GATHER,
                                     .rank = s->rank,
                                     .size = s->size,
                                     .count = size,
                                     .element_size = 1},
                            .members = s->members,
                            .number = s->number};
    ferry_status status = wrap(s->parent, (void *)mine, size, &args.input);
    if (status == FERRY_OK)
        status = wrap(s->parent, all, size * (size_t)s->size, &args.result);
    ferry_request *request = NULL;
    if (status == FERRY_OK)
        status = collective_run(&args, &(ferry_message_options){0}, &request);
    if (request) {
        status = call_wait((call *)request, NO_DEADLINE);
        call_drop((call *)request);
    }
    buffer_release(args.input.buffer);
    buffer_release(args.result.buffer);
    if (status != FERRY_OK)
        snprintf(s->problem, sizeof s->problem, "%s", error_text());
    return status;
}

static int by_key(const void *a, const void *b)
{
    const split_choice *x = a;
    const split_choice *y = b;
    return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->rank - y->rank;
}

static ferry_status join(subset *s, split_choice mine, split_choice *all, int *members,
                         comm_spec *spec, communicator **out)
{
    if (gather_in_subset(s, &mine, all, sizeof mine) != FERRY_OK)
        return FERRY_RANK_FAILED;
    *out = NULL;
    if (mine.color < 0)
        return FERRY_OK;
    qsort(all, (size_t)s->size, sizeof *all, by_key);
    s->members = members;
    s->size = 0;
    for (int i = 0; i < s->parent->size; i++) {
        s->rank = all[i].rank == mine.rank ? s->size : s->rank;
        if (all[i].color == mine.color)
            members[s->size++] = all[i].rank;
    }
    spec->rank = s->rank;
    spec->size = s->size;
    spec->allgather = gather_in_subset;
    spec->argument = s;
    return comm_create(spec, out);
}

ferry_status comm_split(communicator *c, int color, int key, comm_spec *spec, communicator **out)
{
    subset s = {.parent = c, .number = collective_next_number(c), .rank = c->rank, .size = c->size};
    split_choice *all = calloc((size_t)c->size, sizeof *all);
    int *members = calloc((size_t)c->size, sizeof *members);
    ferry_status status =
        all && members ? join(&s, (split_choice){color, key, c->rank}, all, members, spec, out)
                       : fail(FERRY_NO_MEMORY, "no memory to split a communicator");
    free(members);
    free(all);
    return *s.problem ? fail(FERRY_RANK_FAILED, "%s", s.problem) : status;
}
