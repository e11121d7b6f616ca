#include "comm/transport/ucx_guest.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucs/debug/log_def.h>

#include "base/fork.h"

static bool loaded_here;
static _Thread_local bool entered;
static _Thread_local char complaint[160];

void ucx_enter(void)
{
    entered = true;
    *complaint = '\0';
}

void ucx_leave(void)
{
    entered = false;
}

const char *ucx_last_complaint(void)
{
    return complaint;
}

static bool on_ucx_thread(void)
{
    char name[16];
    return pthread_getname_np(pthread_self(), name, sizeof name) == 0 && strcmp(name, "async") == 0;
}

/* A fatal message passes, since UCX aborts after it. So does all that a raised level asks for. */
__attribute__((format(printf, 6, 0))) static ucs_log_func_rc_t
filter_log(const char *file, unsigned line, const char *function, ucs_log_level_t level,
           const ucs_log_component_config_t *component, const char *format, va_list arguments)
{
    (void)file;
    (void)line;
    (void)function;
    if ((level != UCS_LOG_LEVEL_ERROR && level != UCS_LOG_LEVEL_WARN) ||
        component->log_level > UCS_LOG_LEVEL_WARN || !(entered || (loaded_here && on_ucx_thread())))
        return UCS_LOG_FUNC_RC_CONTINUE;
    if (level == UCS_LOG_LEVEL_ERROR)
        vsnprintf(complaint, sizeof complaint, format, arguments);
    return UCS_LOG_FUNC_RC_STOP;
}

static void install_log_filter(void *library)
{
    void (*push)(ucs_log_func_t handler);
    void *address = dlsym(library, "ucs_log_push_handler");
    memcpy(&push, &address, sizeof address);
    if (push && !getenv("UCX_LOG_LEVEL") && !getenv("UCX_LOG_FILE"))
        push(filter_log);
}

static bool is_handled_by(int number, const Dl_info *library)
{
    struct sigaction action;
    void *handler;
    Dl_info owner;
    if (sigaction(number, NULL, &action) != 0)
        return false;
    memcpy(&handler, &action.sa_handler, sizeof handler);
    return dladdr(handler, &owner) && owner.dli_fbase == library->dli_fbase;
}

/* Through UCX's own call: after a plain sigaction(), UCX would reset the handlers again at exit. */
static void give_signals_back(void *library, const stack_t *stack_before)
{
    void (*give_back)(int number);
    void *address = dlsym(library, "ucs_debug_disable_signal");
    Dl_info ucs;
    if (!address || !dladdr(address, &ucs))
        return;
    memcpy(&give_back, &address, sizeof address);
    bool wants_faults = getenv("UCX_HANDLE_ERRORS") || getenv("UCX_ERROR_SIGNALS");
    for (int number = 1; number < NSIG; number++) {
        bool is_fault =
            number == SIGILL || number == SIGSEGV || number == SIGBUS || number == SIGFPE;
        bool wanted = is_fault || (number != SIGHUP && getenv("UCX_ERROR_SIGNALS"))
                          ? wants_faults
                          : getenv("UCX_DEBUG_SIGNO") != NULL;
        if (!wanted && is_handled_by(number, &ucs))
            give_back(number);
    }
    if (!wants_faults)
        sigaltstack(stack_before, NULL);
}

void *ucx_open_library(void)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    loaded_here = !fork_safe_dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD);
    void *library = fork_safe_dlopen("libucp.so.0", RTLD_NOW);
    if (!library)
        return NULL;
    if (loaded_here)
        give_signals_back(library, &stack);
    install_log_filter(library);
    return library;
}
