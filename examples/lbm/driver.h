/* The GPU drivers are opened at run time, so that lbm builds and starts without them. */
#ifndef LBM_DRIVER_H
#define LBM_DRIVER_H

/* Stores the address of `name` in the function pointer at `function`, or stops the program. */
void driver_find(const char *library, const char *name, void *function);

#endif
