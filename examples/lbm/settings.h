/* The command line. */
#ifndef LBM_SETTINGS_H
#define LBM_SETTINGS_H

#include <gpuferry.h>

enum { MAX_DOMAINS = 64 };

typedef enum flow_kind { FLOW_SHEAR, FLOW_TAYLOR_GREEN } flow_kind;

typedef struct settings {
    const char *devices[MAX_DOMAINS];
    unsigned device_count; /* 0: choose them */
    unsigned domains;      /* 0: one for each device */
    unsigned size[3];      /* along x, y and z */
    unsigned axis;         /* the one that is split */
    unsigned steps;
    double viscosity;
    flow_kind flow;
    bool naive;
    ferry_route route;
    uint32_t avoid_routes;
    const char *picture;
} settings;

/* Stops the program on bad usage, and after --help. The result points into `argv`. */
settings settings_parse(int argc, char **argv);

/* The axis along which a lattice's columns (0), rows (1) or layers (2) lie. */
static inline unsigned stored_axis(const settings *asked, unsigned dimension)
{
    return (asked->axis + 1 + dimension) % 3;
}

#endif
