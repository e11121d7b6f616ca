#include "probe/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

enum { CACHE_FORMAT = 1, PAIR_LOCK_WAIT_MS = 60000, FILE_LOCK_WAIT_MS = 5000 };
#define MAX_FILE (64 * MIB)

typedef struct machine_stamp {
    char host[HOST_NAME_MAX + 1];
    char boot[40];
} machine_stamp;

static machine_stamp stamp_now(void)
{
    machine_stamp now = {0};
    gethostname(now.host, sizeof now.host - 1);
    for (char *c = now.host; *c; c++) {
        if (*c == '/' || *c <= ' ' || *c > '~')
            *c = '_';
    }
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file) {
        if (fscanf(file, "%39[-0-9a-f]", now.boot) != 1)
            *now.boot = '\0';
        fclose(file);
    }
    return now;
}

/* A home folder may be shared by many hosts, so each has files of its own. */
static bool cache_path(const settings *config, const char *suffix, char path[PATH_MAX])
{
    return *config->cache_directory &&
           snprintf(path, PATH_MAX, "%s/proofs-%s%s", config->cache_directory, stamp_now().host,
                    suffix) < PATH_MAX;
}

static bool text_is(const json_t *object, const char *member, const char *expected)
{
    const char *text = json_string_value(json_object_get(object, member));
    return text && strcmp(text, expected) == 0;
}

/* NULL unless it is of this format, host and boot. Without a boot id nothing could expire. */
static json_t *read_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    struct stat about;
    bool fits =
        fstat(fd, &about) == 0 && S_ISREG(about.st_mode) && (size_t)about.st_size <= MAX_FILE;
    json_t *root = fits ? json_loadf(file, 0, NULL) : NULL;
    fclose(file);

    machine_stamp now = stamp_now();
    if (json_integer_value(json_object_get(root, "format")) == CACHE_FORMAT && *now.boot &&
        text_is(root, "host", now.host) && text_is(root, "boot", now.boot) &&
        json_is_array(json_object_get(root, "pairs")))
        return root;
    json_decref(root);
    return NULL;
}

static json_t *key_to_json(const pair_key *key)
{
    static const char *const kinds[] = {"default", "pinned", "pool", "virtual", "managed"};
    return json_pack("{ss ss ss ss sb}", "src", identity_of(key->src).text, "src_memory",
                     kinds[key->src_kind], "dst", identity_of(key->dst).text, "dst_memory",
                     kinds[key->dst_kind], "separate_contexts", key->apart);
}

/* The pair's object of routes, or NULL. */
static json_t *find_routes(const json_t *root, const json_t *key)
{
    const json_t *pairs = json_object_get(root, "pairs");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        json_t *routes = json_object_get(pair, "routes");
        if (json_is_object(routes) && json_equal(json_object_get(pair, "key"), key))
            return routes;
    }
    return NULL;
}

static void load_from(const char *path, const json_t *key, pair_record *into)
{
    json_t *root = read_file(path);
    const json_t *routes = find_routes(root, key);
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        proof_result found;
        if (result_from_json(json_object_get(routes, protocol_name(protocol)), &found) &&
            (found.result == FERRY_VERDICT_OK || verdict_is_fault(found.result)) &&
            !verdict_is_fault(into->protocols[protocol].result))
            into->protocols[protocol] = found;
    }
    json_decref(root);
}

void cache_load(const settings *config, const pair_key *key, pair_record *into)
{
    char path[PATH_MAX];
    json_t *wanted = key_to_json(key);
    if (*config->site_proofs)
        load_from(config->site_proofs, wanted, into);
    if (cache_path(config, ".json", path))
        load_from(path, wanted, into);
    json_decref(wanted);
}

static void make_directories(const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", directory);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* The holder may be a stopped process, so the wait is bounded, and then goes on without the lock.
 */
static int lock_file(const settings *config, const char *suffix, int64_t wait_ms,
                     const atomic_bool *stop)
{
    char path[PATH_MAX];
    if (!cache_path(config, suffix, path))
        return -1;
    make_directories(config->cache_directory);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    int64_t deadline = clock_deadline(wait_ms);
    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           clock_ns() < deadline && !(stop && *stop))
        clock_sleep(5 * NS_PER_MS);
    return fd;
}

void cache_unlock(int token)
{
    if (token < 0)
        return;
    flock(token, LOCK_UN); /* a forked child may hold the descriptor too */
    close(token);
}

static uint32_t hash_of(const device *which)
{
    device_identity id = identity_of(which);
    uint32_t hash = 2166136261U; /* FNV-1a */
    for (const char *c = id.text; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 16777619U;
    return hash;
}

int cache_lock_pair(const settings *config, const pair_key *key, const atomic_bool *stop)
{
    /* The same for both directions, whose timings would disturb each other. */
    char suffix[32];
    snprintf(suffix, sizeof suffix, ".%08x.lock", hash_of(key->src) + hash_of(key->dst));
    return lock_file(config, suffix, PAIR_LOCK_WAIT_MS, stop);
}

/* Readers see the old file or the new one, never a part. */
static void replace_file(const char *path, const json_t *root)
{
    char temporary[PATH_MAX + 8];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    char *text = json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(5));
    int fd = text ? mkostemp(temporary, O_CLOEXEC) : -1;
    if (fd >= 0) {
        size_t length = strlen(text);
        bool whole = write(fd, text, length) == (ssize_t)length && fchmod(fd, 0644) == 0;
        if (close(fd) != 0 || !whole || rename(temporary, path) != 0)
            unlink(temporary);
    }
    free(text);
}

void cache_store(const settings *config, const pair_key *key, protocol_id protocol,
                 const proof_result *found)
{
    char path[PATH_MAX];
    if (!cache_path(config, ".json", path))
        return;
    int token = lock_file(config, ".lock", FILE_LOCK_WAIT_MS, NULL);
    machine_stamp now = stamp_now();
    json_t *root = read_file(path);
    json_t *wanted = key_to_json(key);
    if (!root)
        root = json_pack("{si ss ss s[]}", "format", CACHE_FORMAT, "host", now.host, "boot",
                         now.boot, "pairs");
    if (!find_routes(root, wanted))
        json_array_append_new(json_object_get(root, "pairs"),
                              json_pack("{sO s{}}", "key", wanted, "routes"));
    if (json_object_set_new(find_routes(root, wanted), protocol_name(protocol),
                            result_to_json(found)) == 0)
        replace_file(path, root);
    json_decref(wanted);
    json_decref(root);
    cache_unlock(token);
}
