/* What GPUFERRY_LOG asks for, on stderr. The library prints nothing else. */
#ifndef FERRY_BASE_LOG_H
#define FERRY_BASE_LOG_H

typedef enum log_level { LOG_OFF, LOG_SUMMARY, LOG_INFO, LOG_DEBUG } log_level;

/* Prints one line if `level` is within `enabled`. */
void log_line(log_level enabled, log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
