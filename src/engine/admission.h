/*
 * Admission: getting a transfer its rings, queues and scratch, and choosing chunks that fit them.
 */
#ifndef FERRY_ENGINE_ADMISSION_H
#define FERRY_ENGINE_ADMISSION_H

#include "engine/transfer.h"

/* Moves it to TRANSFER_RUNNING, unless the pool has no room for now. */
ferry_status transfer_admit(transfer *t);

/* For a stuck transfer: others no longer wait for its rings. */
void transfer_write_off(transfer *t);

#endif
