/*
 * Checking a copy in service. Each side gets a digest of the same payload bytes, taken on its own
 * device and not over the route: a few windows read back to the host, or a checksum of everything.
 */
#ifndef FERRY_ENGINE_CHECK_H
#define FERRY_ENGINE_CHECK_H

#include "layout/copy_desc.h"

typedef struct transfer transfer;
typedef struct stage stage;

typedef enum check_kind { CHECK_NONE, CHECK_SAMPLE, CHECK_FULL } check_kind;

/* Which bytes are digested: `count` windows, `pitch` apart. It also travels between ranks. */
typedef struct check_spec {
    uint64_t seed;
    uint64_t first, pitch, window;
    uint32_t count;
    uint32_t kind; /* a check_kind */
} check_spec;

/* One side's digest, while it is being taken. */
typedef struct side_check {
    stage *on;      /* on whose queue, after its last chunk; NULL if this side has no digest here */
    launch kernel;  /* with no groups if the bytes are read back instead */
    void *arrivals; /* host memory that gets the bytes or the kernel's sums */
    size_t size;    /* of those */
    bool owns_arrivals;
    bool kernels_fail; /* the kernel wrote no sum. Set beforehand, it has the bytes read back */
    uint64_t digest;   /* once the transfer has drained */
} side_check;

/*
 * A sample ends with the payload's last byte. `other_run` is the mean run of a side that `desc`
 * does not describe, or 0.
 */
check_spec check_spec_for(check_kind kind, const copy_desc *desc, size_t other_run, uint64_t seed);
/* Whether a spec from another rank lies within a payload of `size` bytes. */
bool check_spec_is_valid(const check_spec *spec, size_t size);

/* After the route's stages: has one side digested as `t->check` says. It may add a stage. */
void check_add(transfer *t, side which);

/* The engine's steps: at admission, after a stage's last chunk, once idle, and at the end. */
ferry_status check_set_up(transfer *t);
ferry_status check_enqueue(transfer *t, const stage *self);
/* FERRY_BROKEN_ROUTE if the transfer has the digests of both sides, and they differ. */
ferry_status check_finish(transfer *t);
void check_release(transfer *t);

/* The clause that tells of a mismatch. */
const char *check_mismatch_text(const check_spec *spec);

#endif
