/*
 * Running a trial in the helper process, gpuferry-probe, where a crash or a hang harms nobody.
 *
 * Its arguments are HELPER_VERSION and a JSON request. It answers on HELPER_FD, one JSON object a
 * line: {"version"} first; {"trying"} with a protocol's name; {"limit_ms"} before each step;
 * {"result"} for the protocol being tried; or {"refusal"} with the reason why it cannot run.
 */
#ifndef FERRY_PROBE_HELPER_H
#define FERRY_PROBE_HELPER_H

#include <stdatomic.h>

#include "base/version.h"
#include "probe/record.h"

#define HELPER_NAME "gpuferry-probe"
#define HELPER_VERSION VERSION_TEXT " protocol 2"
enum { HELPER_FD = 3 };

/*
 * Gives `sink` a result for each PROTOCOL_BIT in `*protocols`, and clears the bit. After a crash or
 * a hang it starts a new helper for the rest. It fails, with bits left, where no helper can run,
 * and soon after `*stop` is set.
 */
ferry_status helper_try(const settings *config, const pair_key *key, uint32_t *protocols,
                        const atomic_bool *stop, result_sink *sink, void *argument);

#endif
