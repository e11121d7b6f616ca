#include "settings.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

enum { MAX_SIDE = 16384, MAX_STEPS = 1000000000 };

static const char usage[] =
    "usage: lbm [OPTION...]\n"
    "A D3Q19 lattice Boltzmann solver in a periodic box, split over devices.\n\n"
    "  --devices D,D...   host, cuda:N and opencl:N in any mix (default: the GPUs, or the host)\n"
    "  --domains N        slabs, dealt to the devices in turn (default: one for each)\n"
    "  --axis x|y|z       the axis to split (default: z)\n"
    "  --size N|XxYxZ     cells (default: 128)\n"
    "  --steps N          time steps, of which the first eighth are not timed (default: 400)\n"
    "  --flow shear|taylor-green   two shear layers that roll up (default), or decaying vortices\n"
    "  --viscosity V      in lattice units (default: 0.002)\n"
    "  --exchange prepared|naive   how halos travel (default: prepared)\n"
    "  --route R          take this route for the halos, or fail\n"
    "  --avoid R          leave this route out of the choice; may be repeated\n"
    "  --picture FILE     write the vorticity half-way along z as a PNG\n";

static unsigned parse_count(const char *option, const char *text, unsigned most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > (long)most)
        stop(EXIT_USAGE, "--%s takes numbers from 1 to %u, not '%s'", option, most, text);
    return (unsigned)value;
}

/* The place of `text` among the words of `choices`, which are joined by '|'. */
static unsigned parse_choice(const char *option, const char *text, const char *choices)
{
    const char *word = choices;
    for (unsigned place = 0; *word; place++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncmp(word, text, length) == 0)
            return place;
        word += length + (word[length] == '|');
    }
    stop(EXIT_USAGE, "--%s takes %s, not '%s'", option, choices, text);
}

static void parse_size(settings *asked, char *text)
{
    unsigned count = 0;
    while (text && count < 3)
        asked->size[count++] = parse_count("size", strsep(&text, "x"), MAX_SIDE);
    if (text || count == 2)
        stop(EXIT_USAGE, "--size takes one number or three, as in 256x256x64");
    if (count == 1)
        asked->size[2] = asked->size[1] = asked->size[0];
}

static void parse_devices(settings *asked, char *text)
{
    for (asked->device_count = 0; text; asked->device_count++) {
        if (asked->device_count == MAX_DOMAINS)
            stop(EXIT_USAGE, "--devices takes at most %d names", MAX_DOMAINS);
        asked->devices[asked->device_count] = strsep(&text, ",");
    }
}

static double parse_viscosity(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 0 && value <= 1))
        stop(EXIT_USAGE, "--viscosity takes a number above 0 and up to 1, not '%s'", text);
    return value;
}

static ferry_route parse_route(const char *text)
{
    ferry_route route;
    check(ferry_route_find(text, &route));
    return route;
}

static void apply(settings *asked, int letter, char *value)
{
    switch (letter) {
    case 'd':
        parse_devices(asked, value);
        break;
    case 'n':
        asked->domains = parse_count("domains", value, MAX_DOMAINS);
        break;
    case 'x':
        asked->axis = parse_choice("axis", value, "x|y|z");
        break;
    case 's':
        parse_size(asked, value);
        break;
    case 't':
        asked->steps = parse_count("steps", value, MAX_STEPS);
        break;
    case 'f':
        asked->flow = (flow_kind)parse_choice("flow", value, "shear|taylor-green");
        break;
    case 'v':
        asked->viscosity = parse_viscosity(value);
        break;
    case 'e':
        asked->naive = parse_choice("exchange", value, "prepared|naive") == 1;
        break;
    case 'r':
        asked->route = parse_route(value);
        break;
    case 'a':
        asked->avoid_routes |= FERRY_ROUTE_BIT(parse_route(value));
        break;
    case 'p':
        asked->picture = value;
        break;
    case 'h':
        fputs(usage, stdout);
        exit(0);
    default:
        stop(EXIT_USAGE, "--help lists the options");
    }
}

settings settings_parse(int argc, char **argv)
{
    static const struct option options[] = {{"devices", required_argument, NULL, 'd'},
                                            {"domains", required_argument, NULL, 'n'},
                                            {"axis", required_argument, NULL, 'x'},
                                            {"size", required_argument, NULL, 's'},
                                            {"steps", required_argument, NULL, 't'},
                                            {"flow", required_argument, NULL, 'f'},
                                            {"viscosity", required_argument, NULL, 'v'},
                                            {"exchange", required_argument, NULL, 'e'},
                                            {"route", required_argument, NULL, 'r'},
                                            {"avoid", required_argument, NULL, 'a'},
                                            {"picture", required_argument, NULL, 'p'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    settings asked = {.size = {128, 128, 128}, .axis = 2, .steps = 400, .viscosity = 0.002};
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        apply(&asked, letter, optarg);
    if (optind < argc)
        stop(EXIT_USAGE, "'%s' is no option; --help lists them", argv[optind]);
    if (asked.naive && (asked.route != FERRY_ROUTE_AUTO || asked.avoid_routes))
        stop(EXIT_USAGE, "the naive exchange has no routes to force or avoid");
    if (asked.domains && asked.domains < asked.device_count)
        stop(EXIT_USAGE, "--domains %u would leave some of the %u devices idle", asked.domains,
             asked.device_count);
    return asked;
}
