/* The one object that --json prints. */
#ifndef FERRY_TOOL_REPORT_JSON_H
#define FERRY_TOOL_REPORT_JSON_H

#include <gpuferry.h>
#include <jansson.h>

/* A string from a driver or a file, which need not be UTF-8. */
json_t *json_untrusted(const char *text);

/* Takes `item`. If memory runs out, here or for `item`, the container is freed and set to NULL. */
void json_push(json_t **array, json_t *item);
void json_put(json_t **object, const char *key, json_t *item);

/* Prints `body` after the "format" version, and frees it. NULL means that memory ran out. */
ferry_status json_print(json_t *body);
ferry_status json_print_to(FILE *stream, json_t *body);

#endif
