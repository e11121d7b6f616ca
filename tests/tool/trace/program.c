/*
 * Plays a CUDA program to the stand-in CUPTI. Each argument is a step: a word from the table below,
 * then numbers. Work takes STREAM START END, in microseconds, before any others.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/cuda/driver.h"
#include "base/util.h"
#include "tool/trace/fake_cupti.h"

enum { MAX_NUMBERS = 6, DEVICE_ADDRESS = 0x1000 };
#define EPOCH UINT64_C(1700000000000000000)

int fake_ferry_pin(const uintptr_t *parameters);

typedef struct step {
    uintptr_t numbers[MAX_NUMBERS];
    const char *text; /* what follows them */
    uint32_t order;
} step;

static pti_activity head_of(const step *s, uint32_t kind)
{
    return (pti_activity){.kind = kind,
                          .flags = PTI_ACTIVITY_FLAG_MEMCPY_ASYNC,
                          .bytes = s->numbers[3],
                          .start = EPOCH + 1000 * s->numbers[1],
                          .end = EPOCH + 1000 * s->numbers[2]};
}

static void kernel(const step *s)
{
    pti_kernel record = {.head = head_of(s, PTI_ACTIVITY_KIND_CONCURRENT_KERNEL),
                         .stream = (uint32_t)s->numbers[0],
                         .correlation = s->order,
                         .name = s->text};
    fake_cupti_record(&record.head, sizeof record);
}

static void record_copy(const step *s, uint32_t kind, uint8_t copy_kind, uint8_t src, uint8_t dst)
{
    pti_copy record = {head_of(s, kind), 0, 0, (uint32_t)s->numbers[0], s->order};
    record.head.copy_kind = copy_kind;
    record.head.src_kind = src;
    record.head.dst_kind = dst;
    fake_cupti_record(&record.head, sizeof record);
}

static uint8_t host_memory(const step *s)
{
    return strcmp(s->text, "pageable") == 0 ? PTI_ACTIVITY_MEMORY_KIND_PAGEABLE
                                            : PTI_ACTIVITY_MEMORY_KIND_PINNED;
}

/* These two take BYTES ADDRESS [pageable|unrecorded]. */
static void upload(const step *s)
{
    const uintptr_t parameters[] = {DEVICE_ADDRESS, s->numbers[4], s->numbers[3]};
    fake_cupti_call(CALL_cuMemcpyHtoDAsync_v2, parameters, s->order, 0);
    if (strcmp(s->text, "unrecorded") != 0)
        record_copy(s, PTI_ACTIVITY_KIND_MEMCPY, PTI_ACTIVITY_MEMCPY_KIND_HTOD, host_memory(s),
                    PTI_ACTIVITY_MEMORY_KIND_DEVICE);
}

static void download(const step *s)
{
    const uintptr_t parameters[] = {s->numbers[4], DEVICE_ADDRESS, s->numbers[3]};
    fake_cupti_call(CALL_cuMemcpyAsync, parameters, s->order, 0);
    record_copy(s, PTI_ACTIVITY_KIND_MEMCPY, PTI_ACTIVITY_MEMCPY_KIND_DTOH,
                PTI_ACTIVITY_MEMORY_KIND_DEVICE, host_memory(s));
}

static void local_copy(const step *s)
{
    record_copy(s, PTI_ACTIVITY_KIND_MEMCPY, PTI_ACTIVITY_MEMCPY_KIND_DTOD,
                PTI_ACTIVITY_MEMORY_KIND_DEVICE, PTI_ACTIVITY_MEMORY_KIND_DEVICE);
}

static void fill(const step *s)
{
    record_copy(s, PTI_ACTIVITY_KIND_MEMSET, 0, 0, 0);
}

/* BYTES SRC DST */
static void peer_copy(const step *s)
{
    pti_peer_copy record = {.head = head_of(s, PTI_ACTIVITY_KIND_MEMCPY2),
                            .stream = (uint32_t)s->numbers[0],
                            .src_device = (uint32_t)s->numbers[4],
                            .dst_device = (uint32_t)s->numbers[5],
                            .correlation = s->order};
    fake_cupti_record(&record.head, sizeof record);
}

/* ID TIME RESULT PARAMETERS... */
static void call(const step *s)
{
    fake_cupti_set_time(EPOCH + 1000 * s->numbers[1]);
    fake_cupti_call((uint32_t)s->numbers[0], s->numbers + 3, s->order, (uint32_t)s->numbers[2]);
}

static void ferry_pin(const step *s)
{
    fake_ferry_pin(s->numbers);
}

static void drop(const step *s)
{
    fake_cupti_drop(s->numbers[0]);
}

static void die(const step *s)
{
    fake_cupti_await_flush();
    raise((int)s->numbers[0]);
}

static bool is_forked_child;

/*
 * The leak check of GCC 12 waits for ever in a child that was forked while another thread was
 * allocating. The parent's check covers the same heap.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-*,readability-identifier-naming): its hook. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return is_forked_child;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-*,readability-identifier-naming) */

static void fork_and_exit(const step *s)
{
    (void)s;
    pid_t child = fork();
    is_forked_child = child == 0;
    if (is_forked_child)
        exit(0);
    waitpid(child, NULL, 0);
}

static void print_variable(const step *s)
{
    const char *value = getenv(s->text);
    puts(value ? value : "unset");
}

static const struct {
    const char *word;
    void (*play)(const step *);
} actions[] = {{"kernel", kernel},
               {"h2d", upload},
               {"d2h", download},
               {"d2d", local_copy},
               {"memset", fill},
               {"peer", peer_copy},
               {"call", call},
               {"pin", ferry_pin},
               {"drop", drop},
               {"die", die},
               {"getenv", print_variable},
               {"fork", fork_and_exit}};

static bool play(char *text, uint32_t order)
{
    size_t length = strcspn(text, " ");
    step s = {.order = order};
    char *rest = text + length;
    for (size_t i = 0; i < MAX_NUMBERS; i++)
        s.numbers[i] = strtoull(rest, &rest, 0);
    s.text = rest + strspn(rest, " ");
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strncmp(text, actions[i].word, length) == 0) {
            actions[i].play(&s);
            return true;
        }
    }
    return false;
}

/* What the driver does within cuInit(). */
static bool inject(void)
{
    void *library = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    void *address = library ? dlsym(library, "InitializeInjection") : NULL;
    int (*initialize)(void);
    memcpy(&initialize, &address, sizeof address);
    return initialize && initialize();
}

int main(int argc, char **argv)
{
    if (cuda_driver_load() != FERRY_OK || cu.Init(0) != CUDA_SUCCESS || !inject())
        return 1;
    for (int i = 1; i < argc; i++)
        if (!play(argv[i], (uint32_t)i))
            return 1;
    return 0;
}
