/* Getting a transfer its rings, lanes and scratch, and cutting it into chunks that fit them. */
#ifndef FERRY_ENGINE_ADMISSION_H
#define FERRY_ENGINE_ADMISSION_H

#include "engine/transfer.h"

/* Moves it to TRANSFER_RUNNING, unless the pool has no room for now. */
ferry_status transfer_admit(transfer *t);

/* For one that is stuck: others no longer wait for what it holds. */
void transfer_write_off(transfer *t);

#endif
