/* Keeping UCX from taking the application's signals and from printing on its standard output. */
#ifndef FERRY_COMM_TRANSPORT_UCX_GUEST_H
#define FERRY_COMM_TRANSPORT_UCX_GUEST_H

/*
 * dlopen() for libucp, once for the process. The signal handlers that loading it installs are taken
 * off again, unless a UCX_* variable asks for them. A UCX that was loaded before keeps its own.
 */
void *ucx_open_library(void);

/*
 * Between these two, UCX's warnings and errors on this thread are not printed, unless UCX_LOG_LEVEL
 * or UCX_LOG_FILE is set. The application's own use of UCX prints as before. They must not nest.
 */
void ucx_enter(void);
void ucx_leave(void);

/* The last error that was kept from being printed since this thread's ucx_enter(), or "". */
const char *ucx_last_complaint(void);

#endif
