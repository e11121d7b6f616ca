/* Collectives as rounds of messages. Pure: the same spec gives the same order of reduction. */
#ifndef FERRY_COMM_SCHEDULE_H
#define FERRY_COMM_SCHEDULE_H

#include <gpuferry.h>

/* The order is part of the wire format. */
typedef enum collective {
    COLLECTIVE_BARRIER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_REDUCE,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_TO_ALL
} collective;

/* A broadcast has only the result. */
typedef enum area { AREA_NONE, AREA_INPUT, AREA_RESULT, AREA_SCRATCH, AREA_COUNT } area;

typedef struct location {
    area in;
    size_t offset;
} location;

typedef struct action {
    size_t round;
    bool sends;
    int peer;
    location data;
    size_t size;
    location operand; /* a receive combines what arrives with this, if it is in an area */
    bool completes;   /* that combination is the last for its elements */
} action;

typedef struct schedule_spec {
    collective call;
    int rank, size, root;
    const int *ring; /* the ranks in ring order */
    size_t count, element_size;
    bool in_place;
} schedule_spec;

typedef struct schedule {
    action *actions; /* for free() */
    size_t count;
    size_t rounds;
    size_t scratch_size;
} schedule;

ferry_status schedule_build(const schedule_spec *spec, schedule *out);

#endif
