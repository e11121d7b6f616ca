#include "support/proof_file.h"

#include <glob.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "support/test.h"

static json_t *read_cache(const char *cache_home)
{
    char pattern[PATH_MAX];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/gpuferry/proofs-*.json", cache_home);
    require(glob(pattern, 0, NULL, &found) == 0);
    json_t *root = json_load_file(found.gl_pathv[0], 0, NULL);
    globfree(&found);
    require(root);
    return root;
}

static void rig_routes(json_t *routes, const char *fastest)
{
    const char *name;
    json_t *route;
    json_object_foreach(routes, name, route)
    {
        double seconds = strcmp(name, fastest) == 0 ? 1e-5 : 1;
        int tile = strcmp(name, "zero-copy") == 0 ? 4096 : 0;
        json_object_del(route, "disturbed_samples");
        json_object_set_new(route, "samples",
                            json_pack("[[ifii] [ifii]]", 4096, seconds, 4096, tile, 262144,
                                      2 * seconds, 65536, tile));
    }
}

void proof_file_rig(const char *cache_home, const char *fastest, const char *path)
{
    json_t *root = read_cache(cache_home);
    const json_t *pairs = json_object_get(root, "pairs");
    for (size_t i = 0; i < json_array_size(pairs); i++)
        rig_routes(json_object_get(json_array_get(pairs, i), "routes"), fastest);
    require(json_dump_file(root, path, 0) == 0);
    json_decref(root);
}
