#include <gpuferry.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ferry_status status)
{
    if (status != FERRY_OK) {
        fprintf(stderr, "gpuferry: %s\n", ferry_last_error());
        exit(1);
    }
}

int main(int argc, char **argv)
{
    ferry_context *context;
    ferry_device *from;
    ferry_device *to;
    check(ferry_open(NULL, &context));
    check(ferry_device_find(context, argc > 1 ? argv[1] : "cuda:0", &from));
    check(ferry_device_find(context, argc > 2 ? argv[2] : "cuda:1", &to));
    check(ferry_warmup(to, from)); /* optional: prove the routes now, not in the background */

    size_t size = 16 << 20;
    ferry_buffer *src;
    ferry_buffer *dst;
    check(ferry_buffer_alloc(from, size, NULL, &src)); /* or wrap memory of your own */
    check(ferry_buffer_alloc(to, size, NULL, &dst));

    ferry_report report = {.size = sizeof report};
    ferry_copy_options options = {.size = sizeof options, .report = &report};
    check(ferry_copy(dst, 0, src, 0, size, &options));
    printf("copied %zu bytes by the %s route\n", size, ferry_route_name(report.route));

    ferry_buffer_release(src);
    ferry_buffer_release(dst);
    check(ferry_close(context));
    return 0;
}
