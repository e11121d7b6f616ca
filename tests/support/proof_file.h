/* Proof files with invented timings, so that a test's route does not depend on the machine's load.
 */
#ifndef FERRY_TESTS_SUPPORT_PROOF_FILE_H
#define FERRY_TESTS_SUPPORT_PROOF_FILE_H

/*
 * Writes the proofs in the cache below `cache_home` to `path`, with timings by which the protocol
 * named `fastest` beats all others at every size.
 */
void proof_file_rig(const char *cache_home, const char *fastest, const char *path);

#endif
