#ifndef FERRY_BASE_VERSION_H
#define FERRY_BASE_VERSION_H

#include <gpuferry.h>

#define QUOTED(text) #text
#define DOTTED(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)
#define VERSION_TEXT DOTTED(FERRY_VERSION_MAJOR, FERRY_VERSION_MINOR, FERRY_VERSION_PATCH)

#endif
